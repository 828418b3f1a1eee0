# For a model that writes a report from chest X-rays. docs/stress.md explains each key.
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
  - name: Contrast and gamma
    perturbation: [contrast, gamma]
    measure: finding_flips_per_pair
    threshold: 0.1
  - name: Noise
    perturbation: noise
    measure: finding_flips_per_case
    threshold: 0.1
  - name: Blur and resolution
    perturbation: [blur, resolution]
    measure: finding_flips_per_pair
    threshold: 0.1
  - name: Compression
    perturbation: compression
    measure: finding_flips_per_case
    threshold: 0.1
  - name: Burnt-in marker
    perturbation: marker
    measure: finding_flips_per_case
    threshold: 0.1
  - name: Another site's grey levels
    perturbation: site_histogram
    measure: finding_flips_per_case
    threshold: 0.1
