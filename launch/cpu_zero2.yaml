# ZeRO-2 in two processes on a machine with no GPU, to try a launch.
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
deepspeed_config:
  zero_stage: 2
  zero3_init_flag: false  # GenFair shards the model itself, and no other.
  deepspeed_multinode_launcher: standard
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
main_process_port: 29500
rdzv_backend: static
mixed_precision: "no"  # The recipe's training.precision decides.
use_cpu: false
