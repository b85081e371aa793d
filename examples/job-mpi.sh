#!/bin/sh
# Two ranks on one host, each with its own GPU and the CPUs near it.
# Use the name of your site's parallel environment in place of smp.
#$ -S /bin/sh -cwd -j y
#$ -pe smp 2 -l gpu=2
mpirun gpusensor exec -- sh -c 'echo "Rank $OMPI_COMM_WORLD_RANK uses GPU $CUDA_VISIBLE_DEVICES"'
