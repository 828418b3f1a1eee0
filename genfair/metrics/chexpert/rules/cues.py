"""The words that deny, hedge or set aside a finding, and those that end their reach.

The notation is the vocabulary's. A full stop stands for the end of the sentence.
"""

SEEN = (
    "{seen|identified|visualized|visualised|visible|present|evident|apparent|appreciated|appreciable"
    "|demonstrated|detected|detectable|noted|observed|found|shown|discernible|redemonstrated|confirmed}"
)
_CLEARLY = "{clearly|definitely|definitively|convincingly|currently|again|now|radiographically|}"
_UNABLE = "{cannot|can not|could not|unable to|difficult to|hard to|impossible to|not}"
_FULLY = "{entirely|completely|totally|fully|definitely|definitively|reliably|confidently|}"
_PARTLY = "{partially|partly|incompletely|nearly|almost|largely|mostly|not|not yet}"

# Cues for the findings that follow them.
DENIES_NEXT = """
    no, not, without, w / o, neither, never, negative for, {free|clear|devoid} of, {absence|lack} of, neg for
    rather than, instead of, {argues|argue} against, nothing {to suggest|suggests|suggesting|to indicate}
    {cannot|can not|could not|unable to} {see|find|identify|detect|appreciate}
    {fails|fail} to {demonstrate|show}
    {rules|ruled} out, excludes, lacks, zero
"""
RESOLVES_NEXT = "{resolution|clearing|clearance|disappearance|reexpansion|re expansion} of"
HEDGES_NEXT = """
    concern, suspicion, {concerning|suspicious|worrisome|indeterminate} {for|of}
    suggest, suggests, suggesting, suggestive, suggestion, question, query, possibility, suspect
    favor, favors, favoring, favour, presumed, presumably, presumptive, perhaps, maybe, potential, potentially
    possibly, probably, may, might, could, can, consider, either, whether
    {unclear|uncertain|not clear} {if|whether}
    borderline for, {low|little} {suspicion|probability}
    {appears|appear|seems|seem} to {represent|reflect}, {thought|felt|believed} to, less likely
    {not|cannot|can not|could not} {be|} {entirely|completely|} {sure|certain} {if|}, unsure {if|}
    uncertainty
    {hard|difficult|impossible|unable|not possible} to {say|tell|know|determine|be sure|confirm} {if|}
    {cannot|can not|could not} {say|tell|determine|confirm} {if|}, {wonder|wonders|wondering} {if|about|}
    doubt
    {hint|hints|hinting} {of|at}, {chance|likelihood|probability} {of|that}, concerned, worried
    {may|might} or {may|might} not
    {conceivable|plausible} that, {leave|leaves} room for
    conceivably, plausibly, arguably, questionably, {lean|leans|leaning} {toward|towards}, concerns
    {would|will} not be {surprised|surprising} {if|}
    {cannot|can not} {confirm or|} {distinguish|differentiate}
"""
OPENS_DIFFERENTIAL = "differential, differentials, ddx, considerations, possibilities"
SETS_ASIDE_NEXT = """
    {evaluate|evaluation|eval|assess|assessment|assessing|evaluating|check|look|monitor|screen|screening} for
    {evaluation|assessment|detection|detecting|exclusion} of, {history|hx} of, h / o, rule out, r / o, if
    to exclude, {risk|sensitive|insensitive|sensitivity|treated|treatment|therapy|workup} {for|of}, to detect
    {obscure|mask|mimic|mimics|mimicking|simulate|simulates|simulating}, prior to
    {correlate|correlation} {clinically|} {as to|with|for}
"""
REMOVES_NEXT = "{removal|discontinuation|explantation} of"

# Cues for the findings before them.
DENIES_LAST = f"""
    {{not|no longer}} {_CLEARLY} {SEEN}, {{is|are|was|were|been}} {{excluded|ruled out}}
    {{effectively|essentially|}} {{excluded|ruled out}} .
    {{is|are|has|have}} {{now|}} gone, {{is|are}} lacking
    {{with|shows|show|showing}} {{complete|interval|full|}} resolution .
    : {{no|negative|nil}} {{evidence|}} ., not suspected, no longer in {{place|position|situ}}, disappeared
    {{has|have}} {{now|since|completely|}} cleared, {{completely|fully}} {{drained|evacuated}}
    {{is|are}} not {{there|a concern|a feature}}, {{is|are}} negative, nowhere to be seen
    {{can|could}} be {{confidently|safely|reliably|}} {{excluded|ruled out}}, has gone away
    {{cannot|can not}} be {{seen|found|identified|detected|appreciated}}
    {{does|do}} not {{appear|seem}} to be present
"""
HEDGES_LAST = f"""
    {_UNABLE} {_FULLY} {{be|been|}} {_FULLY} {{excluded|ruled out}}
    {{may|might|could}} {{also|still|}} {{be present|coexist|exist|persist|remain|have developed}}
    {{be|is|are|remains|remain}} {{also|both|all|}} {{considered|considerations|possibilities}}
    {{be|is|remains}} {{also|still|}} {{a|another}} {{consideration|possibility|concern}}
    {{is|are|be|remains}} {{also|}} {{included|}} {{in|within|on}} the differential
    {{could|may|can|might|would}} {{also|}} {{have|give|produce}} {{a similar|this|the same}} appearance
    {{could|may|can|might}} {{also|}} {{appear|look}} {{similar|similarly|the same}}
    not well {SEEN}, if any, if present, {{is|are}} less likely .
    a {{less likely|likely|possible|remote}} {{consideration|possibility}}
    {{is|are|remains|remain}} {{uncertain|unclear|indeterminate|conceivable|plausible|debatable}} .
    {{is|are|remains|remain}} {{not certain|not definite|unconfirmed|suspect|on the table|of concern}}
    {{cannot|can not|could not}} be {{confirmed|determined}} {{or excluded|nor excluded|or ruled out|}}
    not impossible, not out of the question
    {{yet to|needs to|need to|remains to|should|must}} be {{excluded|ruled out}}
    be {{kept|borne}} in mind, be entertained, {{cannot|can not}} be ignored
    worth considering, {{warrants|deserves|merits}} consideration
    {{is|remains}} a {{real|distinct|reasonable|diagnostic|strong}} {{possibility|consideration}}
    {{may|might|could}} {{also|}} {{explain|account for}} {{this|these|it|the}}
    {{may|might|could}} be {{developing|responsible|contributing|the cause|there|hiding|superimposed}}
    {{difficult|hard}} to {{confirm or exclude|be sure of}}, neither {{confirmed|be confirmed}} nor excluded
"""
SETS_ASIDE_LAST = f"""
    {{may|might|can|could}} {{not be|be}} {{missed|occult|radiographically occult|obscured}}
    {{may|might}} not be {SEEN}, {{cannot|can not|could not}} be {{assessed|evaluated}}
"""

# Cues that look either way: "resolved effusion", "the effusion has resolved".
RESOLVES = "resolved, absent, none"
HEDGES = f"""
    {_UNABLE} {_FULLY} {{exclude|rule out}}
    possible, probable, likely, unlikely, questionable, questioned, suspected, suggested, equivocal, favored
    favoured, doubtful, ?
"""
REMOVES = "removed, removal, discontinued, explanted, {withdrawn|pulled|pulled out|is out|taken out} ."

# Names a device and its removal at once.
EXTUBATION = "extubated, extubation, decannulated"

# The finding is there, whatever came before. Some of these contain a cue that must not fire.
AFFIRMS = f"""
    stable, unchanged, persistent, persistence, persisting, persists, persist, continued, ongoing, remains
    remain, known, worsening, worsened, worse, improving, improved, resolving, increasing, decreasing, again
    decreased, similar, placement, insertion, placed, inserted, in place, in situ, terminates, terminating
    redemonstrated, development, {{partial|incomplete|some|slight}} {{interval|}} resolution
    {{near|nearly|almost}} {{complete|total|}} {{interval|}} {{resolution|clearing}}
    {{partial|incomplete|some|slight|further|continued}} {{interval|}} clearing
    {_PARTLY} {{completely|fully|entirely|}} {{resolved|cleared}}
    {{to|until|for|document|ensure|confirm|assess|verify}} {{complete|full|radiographic|its|}} resolution
    not {_CLEARLY} {SEEN} {{on|in}} {{the|}} {{prior|previous|earlier|comparison|last|preceding}}
    not {SEEN} {{previously|before}}, not previously {SEEN}, removed and replaced, not {{yet|}} been removed
    {{be|recommend|recommended|consider|suggest}} {{removed|removal}}, not only
"""

# "No change in the effusion" denies the change, and not the effusion.
CHANGES = """
    change, changes, changed, increase, decrease, improvement, progression, difference, worsening {of|in}
    {growth|enlargement|reduction} in, {complication|complications}, kinking, malposition, migration
    displacement
"""

# After a comma, these open a new statement: "no pneumothorax, small left effusion".
GRADES = """
    small, mild, moderate, severe, trace, tiny, minimal, marked, extensive, slight, mildly, moderately
    bibasilar
"""
SPECIFIERS = "left, right, bilateral, bibasal, basilar, retrocardiac, biapical, old, healed, some, new"
ARTICLE = "the"

VERBS = """
    is, are, was, were, {has|have} {since|}, appears, appear, seems, shows, show, demonstrates, measures
    looks
"""
THERE_IS = "there {is|are|has|have|was|were|remains|remain}"

# A cue reaches back through these: "the effusion, which has resolved".
PRONOUNS = "which, that, this, these, it, they, both, now, completely, fully, essentially, subsequently"
# Stands for the last finding: "no large effusion, but a small one is possible".
SAME_FINDING = "{small|tiny|subtle|trace|large|nondisplaced|occult} {one|ones}"

# These lead from a sign to its meaning. A later hedge does not reach back across them.
LINKS = """
    {represent|represents|representing|reflect|reflects|reflecting|indicate|indicates|indicating}
    {consistent|compatible|in keeping|associated} with, c / w
"""
CAUSES = "{due|secondary|related|attributable|owing} to, {limited|obscured|caused} by"

# These contain a word with a role, and have none.
NEUTRAL = """
    post {procedure|procedural|operative|op|surgical|obstructive|biopsy|traumatic|thoracentesis|radiation}
    {since|from|of|on|in|dated} may
"""

# Words that part a sentence.
ENDS = """
    but, however, although, though, whereas, while, yet, except, {apart|aside} from, other than, besides, ;
    despite, otherwise, only, {after|following|post|status post|s / p}, because, given, since
    in the setting of
"""
WITH = "with, w /"
AND = "and, &, as well as, plus"
OR = "or, nor, and / or, and or"
VERSUS = "versus, vs, /"

# Words that say where something is. The first kind puts it inside the place.
INSIDE = "of, in, within, involving"
NEAR = """
    at, on, over, overlying, along, near, behind, above, below, to, from, by, around, into, obscuring
    bilaterally, posteriorly, here, too, as well
"""
