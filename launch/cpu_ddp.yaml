# Two processes on a machine with no GPU, to try a launch.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU  # MULTI_CPU would start a single process, unless MPI is installed.
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
main_process_port: 29500
rdzv_backend: static
mixed_precision: "no"  # The recipe's training.precision decides.
use_cpu: false
