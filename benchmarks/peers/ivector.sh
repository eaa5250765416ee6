#!/usr/bin/env bash
# Kaldi's i-vector system with PLDA, after its sre08 recipe but with a diagonal UBM. It runs in an
# empty folder, and writes `scores`.
#
# ivector.sh DATA JOBS COMPONENTS DIMENSIONS
# DATA holds PART.JOB.scp for background, enroll and test; background.spk2utt; enroll.spk2utt; trials.
set -euo pipefail
data=$1 jobs=$2 components=$3 dimensions=$4
export OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1

each_job() {
  local pids=() pid job
  for job in $(seq "$jobs"); do "$1" "$job" & pids+=($!); done
  for pid in "${pids[@]}"; do wait "$pid"; done
}

features() {
  for part in background enroll test; do
    compute-mfcc-feats --sample-frequency=8000 --frame-length=20 --low-freq=20 --high-freq=3700 \
      --num-ceps=20 --dither=0 "scp:$data/$part.$1.scp" "ark:$part.$1.mfcc"
    compute-vad --vad-energy-threshold=5.5 --vad-energy-mean-scale=0.5 "ark:$part.$1.mfcc" "ark:$part.$1.vad"
    add-deltas "ark:$part.$1.mfcc" ark:- |
      apply-cmvn-sliding --norm-vars=false --center=true --cmn-window=300 ark:- ark:- |
      select-voiced-frames ark:- "ark,s,cs:$part.$1.vad" "ark:$part.$1.feats"
  done
}

posteriors() {
  for part in background enroll test; do
    gmm-global-get-post --n=20 --min-post=0.025 ubm "ark:$part.$1.feats" "ark:$part.$1.post"
  done
}

accumulate() {
  ivector-extractor-acc-stats --compute-auxf=false extractor \
    "ark:background.$1.feats" "ark,s,cs:background.$1.post" "acc.$1"
}

extract() {
  for part in background enroll test; do
    ivector-extract --compute-objf-change=false extractor \
      "ark:$part.$1.feats" "ark,s,cs:$part.$1.post" "ark:$part.$1.ivectors"
  done
}

normalised() {
  echo "ark:cat $1.*.ivectors | ivector-subtract-global-mean mean ark:- ark:- | ivector-normalize-length ark:- ark:- |"
}

each_job features
gmm-global-init-from-feats --num-threads="$jobs" --num-gauss="$components" \
  --num-gauss-init=$((components / 2)) --num-iters=20 --num-frames=200000 "ark:cat background.*.feats |" ubm
each_job posteriors

gmm-global-to-fgmm ubm full-ubm
ivector-extractor-init --ivector-dim="$dimensions" --use-weights=false full-ubm extractor
for _ in 1 2 3 4 5; do
  each_job accumulate
  ivector-extractor-sum-accs acc.* summed
  ivector-extractor-est --num-threads="$jobs" extractor summed extractor
done
each_job extract

ivector-mean "ark:cat background.*.ivectors |" mean
ivector-compute-plda "ark:$data/background.spk2utt" "$(normalised background)" plda
ivector-mean "ark:$data/enroll.spk2utt" "$(normalised enroll)" ark:models ark,t:counts
ivector-plda-scoring --num-utts=ark:counts plda ark:models "$(normalised test)" "$data/trials" scores
