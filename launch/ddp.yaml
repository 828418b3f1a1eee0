# Several GPUs of one machine.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 8  # One for each GPU. --num_processes overrides it.
gpu_ids: all
main_process_ip: 127.0.0.1
main_process_port: 29500
rdzv_backend: static
mixed_precision: "no"  # The recipe's training.precision decides.
use_cpu: false
