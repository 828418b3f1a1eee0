"""The words that deny, hedge or set aside a finding, and those that end their reach.

The notation is the vocabulary's. A full stop stands for the end of the sentence.
"""

_SEEN = (
    "{seen|identified|visualized|visualised|visible|present|evident|apparent|appreciated|appreciable"
    "|demonstrated|detected|detectable|noted|observed|found|shown|discernible|redemonstrated|confirmed}"
)
_CLEARLY = "{clearly|definitely|definitively|convincingly|currently|again|now|radiographically|}"
_UNABLE = "{cannot|can not|can t|could not|unable to|difficult to|hard to|impossible to|not|cant}"
_FULLY = "{entirely|completely|totally|fully|definitely|definitively|reliably|confidently|}"

# Cues for the findings that follow them.
DENIES_NEXT = """
    no, not, without, w / o, neither, never, negative for, {free|clear|devoid} of, {absence|lack} of, neg for
    rather than, instead of, {argues|argue} against
"""
RESOLVES_NEXT = "{resolution|clearing|clearance|disappearance} of"
HEDGES_NEXT = f"""
    {_UNABLE} {_FULLY} {{exclude|rule out}}, {{concern|concerning|suspicious|worrisome|suspicion}} {{for|of|}}
    suggest, suggests, suggesting, suggestive, suggestion, question, query, possibility, suspect, favor, favors
    favoring, favour, presumed, presumably, presumptive, perhaps, maybe, potential, potentially, possibly, probably
    may, might, could, can, consider, either, whether
    correlate {{clinically|}} for, correlation for, borderline for, {{low|little}} {{suspicion|probability}}
    {{appears|appear|seems|seem}} to {{represent|reflect}}, {{thought|felt|believed}} to, less likely
"""
OPENS_DIFFERENTIAL = "differential, differentials, ddx, considerations, possibilities"
SETS_ASIDE_NEXT = """
    {evaluate|evaluation|eval|assess|assessment|assessing|evaluating|check|look|monitor|screen|screening} for
    {evaluation|assessment|detection|detecting|exclusion} of, {history|hx} of, h / o, rule out, r / o, to exclude
    if, {risk|sensitive|insensitive|sensitivity|treated|treatment|therapy|workup} {for|of}, to detect
    {obscure|mask|mimic|simulate|mimicking|simulating}, prior to, correlate {clinically|} {as to|with}
"""
REMOVES_NEXT = "{removal|discontinuation|explantation} of"

# Cues for the findings before them.
DENIES_LAST = f"""
    {{not|no longer}} {_CLEARLY} {_SEEN}, {{is|are|was|were|been}} {{excluded|ruled out}}, {{is|are}} gone
    : {{no|negative|nil}} {{evidence|}} ., not suspected, no longer in {{place|position|situ}}, disappeared
    {{has|have}} {{now|since|completely|}} cleared
"""
HEDGES_LAST = f"""
    {_UNABLE} {_FULLY} {{be|been|}} {_FULLY} {{excluded|ruled out}}, {{difficult|hard}} to exclude .
    {{may|might|could}} {{also|still|}} {{be present|coexist|exist|persist|remain|have developed}}
    {{be|is|are|remains|remain}} {{also|}} {{considered|considerations|possibilities}}
    {{be|is|remains}} {{also|}} {{a|another}} {{consideration|possibility|concern}}
    {{is|are|be|remains}} {{also|}} {{included|}} {{in|within|on}} the differential
    {{could|may|can|might|would}} {{also|}} {{have|give|produce}} {{a similar|this|the same}} appearance
    {{could|may|can|might}} {{also|}} {{appear|look}} {{similar|similarly|the same}}
    not well {_SEEN}, if any, if present, {{is|are}} less likely .
"""
SETS_ASIDE_LAST = f"""
    {{may|might|can|could}} {{not be|be}} {{missed|occult|radiographically occult|obscured}}
    {{may|might}} not be {_SEEN}, {{cannot|can not|could not}} be {{assessed|evaluated}}
"""

# Cues that look either way: "resolved effusion", "the effusion has resolved".
RESOLVES = "resolved, absent, none, resolution"
HEDGES = """
    possible, probable, likely, unlikely, questionable, questioned, suspected, suggested, equivocal, favored
    favoured, doubtful, ?
"""
REMOVES = "removed, removal, discontinued, explanted, {withdrawn|pulled|pulled out|is out|taken out} ."

# Names a device and its removal at once.
EXTUBATION = "extubated, extubation, decannulated"

# The finding is there, whatever came before. Some of these contain a cue that must not fire.
AFFIRMS = f"""
    stable, unchanged, persistent, persisting, persists, persist, continued, ongoing, remains, remain, known
    worsening, worsened, worse, improving, improved, resolving, increasing, decreasing, decreased, again, similar
    placement, insertion, placed, inserted, in place, in situ, terminates, terminating, redemonstrated, development
    {{partial|incomplete|near|near complete|nearly complete|almost complete|some|slight}} {{interval|}} resolution
    {{partial|incomplete|near complete|some|slight|further|continued}} {{interval|}} clearing
    {{partially|partly|incompletely|nearly|almost|largely|mostly|not|not yet}} {{completely|fully|entirely|}} resolved
    {{partially|partly|nearly|almost|largely|mostly|not}} {{completely|fully|}} cleared
    {{to|until|for|document|ensure|confirm|assess|verify|assure}} {{complete|full|radiographic|its|}} resolution
    not {_CLEARLY} {_SEEN} {{on|in}} {{the|}} {{prior|previous|earlier|comparison|last|preceding}}
    not {_SEEN} {{previously|before}}, not previously {_SEEN}, removed and replaced, not {{yet|}} been removed
    not only, no {{larger|smaller|bigger|worse|better|different}}
"""

# "No change in the effusion" denies the change, and not the effusion.
CHANGES = """
    change, changes, changed, increase, decrease, improvement, progression, difference, worsening {of|in}
    {growth|enlargement|reduction} in
"""

# A side or a grade. After a comma, these open a new statement: "no pneumothorax, small left effusion".
GRADES = """
    small, mild, moderate, severe, trace, tiny, minimal, marked, extensive, slight, mildly, moderately, bibasilar
"""
SIDES = "left, right, bilateral, bibasal, basilar, retrocardiac, biapical, old, healed, some, new"

VERBS = "is, are, was, were, has, have, appears, appear, seems, shows, show, demonstrates, measures, looks"

# A cue before one of these does not reach back across it, nor does a cue after it.
LINKS = """
    {represent|represents|representing|reflect|reflects|reflecting|indicate|indicates|indicating}
    {consistent|compatible|in keeping|associated} with, c / w, {due|secondary|related|attributable} to
"""

# Words that part a sentence.
ENDS = """
    but, however, although, though, whereas, while, yet, except, {apart|aside} from, other than, besides, ;
    despite, otherwise, {after|following|post|status post|s / p}, because, given, since, in the setting of
"""
WITH = "with, w /"
AND = "and, &, as well as, plus"
OR = "or, nor, and / or, and or"
VERSUS = "versus, vs, /"

# Words that say where something is. The first kind puts it inside the place.
INSIDE = "of, in, within, involving"
NEAR = "at, on, over, overlying, along, near, behind, above, below, to, from, by, around, into, obscuring"
