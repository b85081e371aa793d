#compdef gpusensor
_gpusensor_complete() {
    local command=
    ((CURRENT > 2)) && command=$words[2]
    if [[ -z $command || $PREFIX = -* ]]; then
        compadd -- $(_gpusensor_words "$command")
    else
        _files
    fi
}

# The rest is generated: make docs
_gpusensor_words() {
    case $1 in
    setup) echo --dry-run --timeout --yes --json --check --export --from --devices --hosts --path --usage-dir --wait --queue --count --ignore --by-model --share --quota --observe --sensor-only --parallel --policy --fair-share --force --config --replay ;;
    doctor) echo --json --timeout --config --replay ;;
    status) echo --cluster --cards --idle --json --watch --interval --timeout --config --replay ;;
    drain) echo --reason --release --wait --timeout --config --replay ;;
    resume) echo --timeout --config --replay ;;
    tend) echo --dry-run --timeout --config --replay ;;
    events) echo --host --card --since --until --json --config --replay ;;
    usage) echo --cluster --by --since --until --month --user --project --job --html --json --csv --timeout --config --replay ;;
    job) echo --all --json --timeout --config --replay ;;
    metrics) echo --output --cluster --timeout --config --replay ;;
    uninstall) echo --dry-run --timeout --yes --json --all --force --config --replay ;;
    complexes) echo --devices --config --replay ;;
    install-complexes) echo --dry-run --timeout --devices --force --config --replay ;;
    check-config) echo --config --replay ;;
    record) echo --config --replay ;;
    why) echo --all --user --json --timeout --config --replay ;;
    limits) echo --json --user --timeout --config --replay ;;
    env) echo --csh --config --replay ;;
    launch) echo --per-host --label --config --replay ;;
    exec) echo --keep-gpus --split-gpus --config --replay ;;
    mask) echo --reverse --random --seed --format --show --config --replay ;;
    prolog) echo --observe --with --with-global --config --replay ;;
    epilog) echo --observe --with --with-global --config --replay ;;
    jsv) echo --policy --with --config --replay ;;
    login) echo --exempt --config --replay ;;
    '') echo setup doctor status drain resume tend events usage job metrics uninstall complexes install-complexes check-config record why limits env launch exec mask prolog epilog jsv login --config --replay --help --version ;;
    esac
}
_gpusensor_complete
