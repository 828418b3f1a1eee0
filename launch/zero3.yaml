# ZeRO-3: the weights are split among the GPUs too.
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
deepspeed_config:
  zero_stage: 3
  zero3_init_flag: false  # GenFair shards the model itself, and no other.
  deepspeed_multinode_launcher: standard
num_machines: 1
num_processes: 8  # One for each GPU. --num_processes overrides it.
main_process_ip: 127.0.0.1
main_process_port: 29500
rdzv_backend: static
mixed_precision: "no"  # The recipe's training.precision decides.
use_cpu: false
