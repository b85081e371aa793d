#!/bin/sh
# Submit with: qsub job.sh
#$ -S /bin/sh -cwd -j y
#$ -l gpu=1
echo "Job $JOB_ID has GPU $SGE_GPU of $(hostname), which CUDA calls $CUDA_VISIBLE_DEVICES"
