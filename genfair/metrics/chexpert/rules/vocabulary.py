"""The words that name an observation.

Phrases are parted by commas or lines. `{a|b|}` stands for a, b or nothing. Hyphens read as spaces, and where
phrases overlap the longest wins.
"""

from genfair.metrics.chexpert.labels import NEGATIVE, POSITIVE, UNCERTAIN

# Phrases that name their observation wherever they stand.
FINDINGS = {
    "Enlarged Cardiomediastinum": "mediastinal {mass|masses|hematoma}",
    "Cardiomegaly": """
        cardiomegaly, {biventricular|multichamber|multi chamber} {enlargement|dilatation}
        increase in {the|} {heart|cardiac} size, increase in {the|} size of the {heart|cardiac silhouette}
    """,
    "Lung Lesion": """
        {lung|pulmonary|lobe|parenchymal|cavitary|cavitating|spiculated|nodular} {lesion|lesions|mass|masses}
        {lung|pulmonary|lobe} {nodule|nodules|metastasis|metastases|cancer|carcinoma|neoplasm|malignancy}
        {micronodule|micronodules}, coin lesion, spn, {lung|pulmonary} {lump|lumps}
        {walled|lung|pulmonary|lobe} {cavity|cavities}
    """,
    "Lung Opacity": """
        {airspace|air space|alveolar|parenchymal|interstitial} {disease|process|change|changes}
        {airspace|air space|alveolar|parenchymal|interstitial} {abnormality|abnormalities}
        interstitial {lung disease|pattern|thickening|markings}, ground glass, groundglass, ggo, ggos
        {reticular|reticulonodular} {pattern|markings|changes}, reticulation, reticulations
        {peribronchial|bronchial wall|septal} {thickening|cuffing}, infiltrate, infiltrates, infiltration
        {usual|nonspecific} interstitial pneumonia, white out, whiteout
        {lung|pulmonary} {opacity|opacities|fibrosis}, decreased translucency, reticular marking
    """,
    "Edema": """
        {pulmonary|interstitial|alveolar|lung|perihilar} {edema|oedema}, kerley {b|} {line|lines}
    """,
    "Consolidation": "consolidation, consolidations, consolidative, consolidated",
    "Pneumonia": """
        pneumonia, pneumonias, bronchopneumonia, pna, pneumonic, {lung|pulmonary|chest} infection
    """,
    "Atelectasis": """
        atelectasis, atelectases, atelectatic, atx, microatelectasis, {lobe|lobar|lung|segmental} collapse
    """,
    "Pneumothorax": "pneumothorax, pneumothoraces, pneumothoraxes, ptx, pleural {air|gas}",
    "Pleural Effusion": """
        {pleural|parapneumonic|subpulmonic} {effusion|effusions|fluid}, hydrothorax, empyema
        fluid {around|surrounding} the {left|right|} {lung|lungs}
        {hemothorax|haemothorax|chylothorax}, pleural {and|or|/|nor} pericardial {effusion|effusions|fluid}
    """,
    "Pleural Other": """
        pleural other, pleuro pericardial {scar|scarring}
        fibrothorax, {apical|biapical} {pleural|} {cap|caps|capping|thickening}, mesothelioma
        {pleural|pleuroparenchymal|pleuro parenchymal|pleural parenchymal} {scar|scarring|fibrosis|mass}
    """,
    "Support Devices": """
        tube, tubes, tubing, catheter, catheters, cannula, cannulas, cannulae, drain, drains, pigtail, sheath
        ett, ngt, ogt, ng, dobhoff, dobbhoff, tracheostomy, trach, intubated, intubation, reintubated
        picc, piccs, cvc, cvl, cvp line, swan ganz, introducer, cordis, hickman, permcath
        {port|porta} {a|} cath
        portacath, portacatheter, mediport, port, line, lines, pacemaker, pacer, ppm, icd, aicd, defibrillator
        {pacing|pacer|epicardial} {wire|wires|lead|leads}, {atrial|ventricular|transvenous} {lead|leads}
        {pulse|cardiac} generator, loop recorder, stimulator, neurostimulator, lvad, iabp, impella, ecmo
        balloon pump, {device|devices}, apparatus
        {support|monitoring|} equipment, {embolization|endovascular} {coil|coils}, arthroplasty
        {fixation|surgical} {plate|plates}, plate and {screw|screws}, hardware
        {vp|ventriculoperitoneal} shunt
        valve {replacement|replacements|prosthesis|prostheses}, annuloplasty, tavr
        {prosthetic|mechanical|artificial|bioprosthetic} {aortic|mitral|tricuspid|heart|} {valve|valves}
    """,
}

# Words that name their observation unless they are placed at one of the OTHER_SITES.
GENERAL_FINDINGS = {
    "Lung Lesion": """
        nodule, nodules, nodularity, mass, masses, tumor, tumors, tumour, neoplasm, carcinoma, malignancy
        metastasis, metastases, metastatic disease, lump, lumps
    """,
    "Lung Opacity": """
        opacity, opacities, opacification, opacifications, opacified, density, densities, haziness, shadowing
        scar, scars, scarring, fibrosis
    """,
    "Edema": "edema, oedema",
    "Pneumonia": "infection, infections, infectious {process|processes|focus}",
    "Atelectasis": "collapse, collapsed",
    "Pleural Effusion": "effusion, effusions",
    "Fracture": """
        fracture, fractures, fractured, fx, fxs, fracture {line|lines}, broken {rib|ribs|bone|bones|clavicle}
    """,
}

# Phrases that name two observations.
DOUBLE_FINDINGS = {
    ("Pneumothorax", "Pleural Effusion"): "{hydro|hemo|haemo}{| }{pneumothorax|pneumothoraces}",
    ("Lung Lesion", "Lung Opacity"): """
        {nodular|masslike|mass like|spiculated} {opacity|opacities|opacification|density|densities}
    """,
    ("Pleural Effusion", "Pleural Other"): "pleural {effusion|effusions|fluid} {and|/} thickening",
}

# Signs that count as Edema, as they do in CheXpert, unless the report speaks of edema itself.
EDEMA_SIGNS = "{heart|cardiac|congestive} failure, chf, {fluid|volume} overload"

# Disease outside the 14. A report that has one is not No Finding.
OTHER_DISEASES = """
    congestion, cephalization, aspiration, hemorrhage, contusion, infarct, pneumonitis, ards, tuberculosis
    emphysema, emphysematous, copd, bullae, bullous, bronchiectasis, bronchitis, bronchiolitis, sarcoidosis
    {mediastinal|hilar|} {adenopathy|lymphadenopathy}, hernia, aneurysm, dissection, dislocation, abscess
    pneumomediastinum, pneumoperitoneum, pneumopericardium, free {intraperitoneal|} air
    pulmonary hypertension, pericardial {effusion|effusions}, cystic fibrosis
    hyperinflation, hyperinflated, hyperexpansion, hyperexpanded, asthma, bronchospasm
    {airway|airways} disease
    volume loss, blunting, blunted, eventration, hematoma, cuffing, irregular lucency, aortic disease
    {pulmonary|} {arterial|artery|venous} hypertension
"""

# Incidental findings, and harmless phrases that contain a word above. They still take a cue's scope.
OTHER_FINDINGS = """
    granuloma, granulomas, artifact, crowding, inflammation, nipple {shadow|shadows}, skin fold
    mass effect, body mass, fat, deformity, deformities
    {calcified|calcific} {pulmonary|lung|} {nodule|nodules|density|densities|opacity|opacities}
    {calcified|calcific} nodular {density|densities|opacity|opacities}
    {granulomatous|histoplasmosis|hiv} infection, {tumor|tumour} markers
    {prior|previous|old|remote|past} {tuberculous|tuberculosis|tb|} {infection|pneumonia}
    {prior|previous|old|remote|past} {empyema|hemothorax}
    {bone|osseous|metallic|metal|fat} {density|densities}
    {pleural|suture|staple|lucent|junction|paraspinal|axillary|clavicular|skin|curvilinear} {line|lines}
    in line with, mid line, double density, collapse of the {vertebra|vertebral}
    {wire|wires|lead|catheter|hardware|screw} {fracture|fractures}
"""

# Subjects: what a description can be about.
SUBJECTS = {
    "heart": "heart, cardiac, cardiopericardial, cardio, cardiothoracic ratio, ctr",
    "mediastinum": "mediastinum, mediastinal, cardiomediastinum, cardiomediastinal, cardio mediastinal",
    "pleura": "pleura, pleural, fissure, fissures, fissural",
    "interstitium": "interstitium, interstitial",
    "other": """
        aorta, aortic, hilum, hila, hilar, artery, arteries, arterial, node, nodes, lung, lungs, trachea
        diaphragm, hemidiaphragm, azygos, heart {border|borders}, {mediastinal|hilar} {lymph|} {node|nodes}
        {cardiac|mediastinal} {surgery|clips|shift|fat|apex}, ventricle, ventricular, atrium, atrial
        vascular, vascularity, vasculature, vessels, veins
    """,
}

# Places outside the lungs and pleura. They are subjects too.
OTHER_SITES = """
    pericardial, pericardium, joint, joints, knee, shoulder, glenohumeral, suprapatellar
    soft {tissue|tissues}
    subcutaneous, chest wall, breast, breasts, axilla, thyroid, neck, laryngeal, glottic, subglottic, cerebral
    abdomen, abdominal, liver, hepatic, renal, adrenal, splenic, spleen, bowel, stomach, skin, wound
    urinary tract
    leg, legs, ankle, pedal, extremity, extremities, bone, bones, bony, osseous, skeletal, marrow
    vertebra, vertebrae, vertebral, spine, endplate
"""

# What can be "fractured" without a broken bone.
HARDWARE = "wire, wires, lead, leads, screw, screws, rod, rods, suture, sutures"

# Not seeing one of these does not deny its device.
DEVICE_PARTS = "tip, tips, side {port|hole}, distal {end|portion|aspect}"

DESCRIPTIONS = {
    "large": """
        enlarged, enlargement, enlarging, large, big, dilated, dilatation, dilation
        {above|exceeds|larger than|greater than} {the|} {upper limit of|upper limits of|} normal
    """,
    "wide": "wide, widened, widening, wider, broadened",
    "prominent": "prominent, prominence, fullness",
    "increased": "increased, coarse, coarsened",
    "borderline": """
        borderline {enlarged|enlargement|}
        {upper|top|high|} normal {to|or|/} {mildly|slightly|borderline} enlarged
    """,
    "normal": """
        normal, unremarkable, wnl, nonenlarged, non enlarged, upper {limit|limits}, nondilated
        borderline normal
    """,
    "thick": "thickening, thickened, plaque, plaques, calcification, calcifications",
    "fluid": "fluid",
    "air": "air, gas",
}

# What a description says of a subject. Other pairs say nothing.
STATEMENTS = {
    ("heart", "large"): ("Cardiomegaly", POSITIVE),
    ("heart", "wide"): ("Cardiomegaly", POSITIVE),
    ("heart", "increased"): ("Cardiomegaly", POSITIVE),
    ("heart", "prominent"): ("Cardiomegaly", UNCERTAIN),
    ("heart", "borderline"): ("Cardiomegaly", UNCERTAIN),
    ("heart", "normal"): ("Cardiomegaly", NEGATIVE),
    ("mediastinum", "large"): ("Enlarged Cardiomediastinum", POSITIVE),
    ("mediastinum", "wide"): ("Enlarged Cardiomediastinum", POSITIVE),
    ("mediastinum", "prominent"): ("Enlarged Cardiomediastinum", POSITIVE),
    ("mediastinum", "borderline"): ("Enlarged Cardiomediastinum", UNCERTAIN),
    ("mediastinum", "normal"): ("Enlarged Cardiomediastinum", NEGATIVE),
    ("pleura", "thick"): ("Pleural Other", POSITIVE),
    ("pleura", "fluid"): ("Pleural Effusion", POSITIVE),
    ("pleura", "air"): ("Pneumothorax", POSITIVE),
    ("interstitium", "prominent"): ("Lung Opacity", POSITIVE),
    ("interstitium", "increased"): ("Lung Opacity", POSITIVE),
}
