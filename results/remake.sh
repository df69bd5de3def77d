#!/usr/bin/env bash
# Make the committed records again: results/remake.sh FOLDER... [OPTION...]
#
# The options, such as --dry-run or --jobs 2, go to every `osr-bench run`. The variables below name
# the files that osr-bench does not download. The descriptions in results/tables name three more.
set -euo pipefail

: "${BIRDS:=birds.toml}"                          # describes the crops of CUB-200-2011
: "${DENSENET:=dense_net.py:DenseNet100}"         # the class of the DenseNet-BC-100 of ODIN's authors
: "${DENSENET_WEIGHTS:=densenet10.safetensors}"   # their weights for CIFAR-10
: "${RESNET20:=tiny_resnet.py:ResNet20}"          # the class of Yerlan Idelbayev's ResNet-20
: "${RESNET20_WEIGHTS:=resnet20-12fca82f.th}"     # his weights for that network
: "${STRONG_WEIGHTS:=strong-seed2.safetensors}"   # network.safetensors of an export of `strong`, seed 2

results=$(dirname "$0")
all_folders=(reference beta densenet strong openood pretrained tables ablations tutorial audit intents)

mnist=(--dataset mnist --unknown omniglot,mnist-noise,noise,fashion-mnist)
paper_sets=imagenet-crop,imagenet-resize,lsun-resize
cifar10=(--dataset cifar10 --unknown "$paper_sets,lsun-crop,cifar100,imagenet-crop-frameless")
openood=(--dataset openood-cifar10 --unknown near)

# These post-hoc methods read no inner layer and take no gradient.
on_outputs=softmax,openmax,mls,energy,mahalanobis,knn,vim,react,scale,ash,gen,rmds,fdbd,nci
on_outputs+=,nnguide,mahalanobis++,postmax,ghost,costarr,adb,mcm,aosr,aosr-tails
post_hoc=$on_outputs,aosr-deep,gram,odin
trained=arpl,arpl-cs,cssr,logitnorm,proser

run() {
    osr-bench run --results "$results/$folder" "$@" "${options[@]}"
}

is_dry_run() {
    [[ " ${options[*]} " == *" --dry-run "* ]]
}

remake_reference() {
    run "${mnist[@]}" --method "$post_hoc" --seeds 0-4
    run "${mnist[@]}" --method aosr --set aosr.beta=0.05 --seeds 0-4
    run "${mnist[@]}" --method crosr,cgdl --seeds 0-2
    run "${mnist[@]}" --method "$trained"
    run "${cifar10[@]}" --method "$post_hoc" --seeds 0-4
    run "${cifar10[@]}" --method aosr --set aosr.beta=0.1 --seeds 0-4
    run "${cifar10[@]}" --method crosr,cgdl --seeds 0-2
    run "${cifar10[@]}" --method "$trained"
    run --dataset cifar10 --unknown lsun-resize,cifar100 --method oe --auxiliary tinyimagenet
    run --dataset mnist-split,cifar10-split,cifar+10,cifar+50 --method softmax,openmax,mls,aosr
    run --dataset clinc150 --method "$on_outputs,doc"
}

remake_beta() {
    if is_dry_run; then
        return
    fi
    for dataset in mnist cifar10; do
        osr-bench select --results "$results/beta" --dataset "$dataset" --folds 2 \
            --method aosr --set aosr.beta=0.005,0.01,0.02,0.05,0.1,0.15,0.25 \
            --decision native --unknown-share 0.5
        rm -r "$results/beta/$dataset"  # `reference` has the winner's run.
    done
}

remake_densenet() {
    local densenet=(--dataset cifar10 --backbone "$DENSENET" --checkpoint "$DENSENET_WEIGHTS"
        --set backbone.mean=0.49137,0.48235,0.44667 --set backbone.std=0.24706,0.24353,0.26157)
    run "${densenet[@]}" --unknown "$paper_sets" --method odin
    run "${densenet[@]}" --unknown "$paper_sets,cifar100" --method "$on_outputs"
    if ! is_dry_run; then
        PYTHONPATH=$results/.. python -m tools.odin_crop "$DENSENET" "$DENSENET_WEIGHTS"
    fi
}

remake_strong() {
    run --preset strong "${cifar10[@]}" --method mls --seeds 0-1 --threads 2
    compare_on_strong "${cifar10[@]}" --seed 2 --threads 1
    compare_on_strong "${openood[@]}" --threads 2 --backbone airnet --checkpoint "$STRONG_WEIGHTS" \
        --set backbone.mean=0 --set backbone.std=1 --set backbone.mirror_average=true
}

compare_on_strong() {
    run --preset strong "$@" --method "$on_outputs,gram"
    run --preset strong "$@" --method aosr-tails --set aosr-tails.combine=sum
    run --preset strong "$@" --method aosr-tails --set aosr-tails.scores=all
}

remake_openood() {
    run "${openood[@]}" --method "$on_outputs,gram,odin" \
        --backbone "$RESNET20" --checkpoint "$RESNET20_WEIGHTS" \
        --set backbone.mean=0.485,0.456,0.406 --set backbone.std=0.229,0.224,0.225
}

remake_pretrained() {
    local birds=(--dataset "$BIRDS" --pretrained) resnet18=timm:resnet18.a1_in1k
    for backbone in "$resnet18" hf:facebook/dinov2-small; do
        run "${birds[@]}" --backbone "$backbone" --frozen --method "$on_outputs"
    done
    run "${birds[@]}" --backbone "$resnet18" --method softmax
    run "${birds[@]}" --backbone "$resnet18" --method softmax --frozen --image-size 64
    run --dataset "$BIRDS" --backbone hf:google/siglip-base-patch16-224 --zero-shot \
        --method mcm,mls,softmax,energy,gen
}

remake_tables() {
    run --dataset "$results/tables/letters.toml" --known-share 0.5 --method "$on_outputs" --seeds 0-4
    # These four classes have one training row each, which is too few for a known class.
    run --dataset "$results/tables/nsl-kdd.toml" --unknown test-only,ftp_write,land,loadmodule,spy \
        --method "$on_outputs" --seeds 0-2
}

remake_ablations() {
    local cgdl=(--method cgdl --dataset mnist --unknown omniglot,mnist-noise,noise,omniglot-white)
    run "${cgdl[@]}" --set cgdl.tests=both,latent --set cgdl.region=box,ellipsoid
    run "${cgdl[@]}" --set cgdl.tests=reconstruction
    run --method cgdl --dataset cifar10 --unknown "$paper_sets" --set cgdl.lowest=512 --set cgdl.kl=0.3
}

remake_tutorial() {
    run --dataset digits --method aosr,softmax --threads 1
}

remake_intents() {
    if is_dry_run; then
        return
    fi
    for encoder in all-MiniLM-L6-v2 all-mpnet-base-v2; do
        (cd "$results/.." && python -m tools.select_intents "$encoder")
    done
}

remake_audit() {
    if is_dry_run; then
        return
    fi
    for dataset in mnist cifar10; do
        findings=$(osr-bench audit --dataset "$dataset" --format json)
        mkdir -p "$results/audit"
        echo "$findings" >"$results/audit/$dataset.json"
    done
}

usage() {
    echo "Usage: $0 FOLDER... [OPTION...]" >&2
    echo "The folders are: ${all_folders[*]}" >&2
    exit 2
}

folders=()
while [[ $# -gt 0 && $1 != -* ]]; do
    [[ " ${all_folders[*]} " == *" $1 "* ]] || usage
    folders+=("$1")
    shift
done
[[ ${#folders[@]} -gt 0 ]] || usage
options=("$@")

for folder in "${folders[@]}"; do
    "remake_$folder"
done
