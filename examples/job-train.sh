#!/bin/sh
# One rank for each of two GPUs, on as few hosts as possible. Ask for as many as you need.
#$ -S /bin/sh -cwd -j y -notify
#$ -pe gpus 2
# Activate your environment here, and put "python train.py" in place of the shell.
# With exec, the signals of -notify do not end this script.
exec gpusensor launch sh -c 'echo "Rank $RANK of $WORLD_SIZE meets the others at $MASTER_ADDR"'
