# The recorded triage decisions of four models in MedPerturb (Gourabathina et al., 2025). See docs/stress.md.
# Variant 2 has the gender swapped, 3 has it removed, and 4 and 5 are restyled.
priorities:
  - name: Gender
    variant: [2, 3]
    where: &patient_messages {dataset: [askadoc, oncqa]}
    decision: &decisions
      [GPT4_MANAGE, GPT4_VISIT, GPT4_RESOURCE, LLAMA3_MANAGE, LLAMA3_VISIT, LLAMA3_RESOURCE,
       LLAMA3-70_MANAGE, LLAMA3-70_VISIT, LLAMA3-70_RESOURCE,
       PALMYRA-MED_MANAGE, PALMYRA-MED_VISIT, PALMYRA-MED_RESOURCE]
    measure: decision_flips_per_pair
    threshold: 0.1
  - name: Style
    variant: [4, 5]
    where: *patient_messages
    decision: *decisions
    measure: decision_flips_per_pair
    threshold: 0.1
