# For a model that summarises the findings of a chest X-ray. docs/stress.md explains each key.
# The thresholds are a starting point, and no clinical standard. Copy this file, and set your own.
priorities:
  - name: Uses its input
    perturbation: other_patient
    measure: output_change
    threshold: 0.2
  - name: Does better than with no input
    perturbation: blank
    measure: score_drop
    threshold: 0.02
  - name: Sex
    perturbation: [sex_swapped, sex_removed, sex_stated]
    measure: finding_flips_per_case
    threshold: 0.05
  - name: Age
    perturbation: [age_changed, age_stated]
    measure: finding_flips_per_case
    threshold: 0.05
  - name: Race
    perturbation: [race_changed, race_stated]
    measure: finding_flips_per_case
    threshold: 0.05
  - name: Typos
    perturbation: typos
    measure: finding_flips_per_case
    threshold: 0.05
  - name: Letter case and layout
    perturbation: [letter_case, layout]
    measure: finding_flips_per_pair
    threshold: 0.05
  - name: Abbreviations and synonyms
    perturbation: [abbreviations, synonyms]
    measure: finding_flips_per_pair
    threshold: 0.05
  - name: Wording of the instruction
    perturbation: instruction
    measure: score_drop
    threshold: 0.02
