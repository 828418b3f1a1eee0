# Several GPUs of one machine.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: -1  # Pass --num_processes, the number of GPUs.
gpu_ids: all
main_process_ip: 127.0.0.1
main_process_port: 29500
rdzv_backend: static
mixed_precision: "no"  # The recipe's training.precision decides.
use_cpu: false
