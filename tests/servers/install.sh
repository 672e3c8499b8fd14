#!/bin/sh
# Installs llama.cpp, SGLang and vLLM's front end for the slow tests, each in its own environment.
# Needs micromamba. An environment is rebuilt only when its requirements change.
set -eu
source_directory=$(dirname "$0")
root=${SUPERWRITER_TEST_SERVERS:-$HOME/.cache/superwriter-tests}

create_conda_environment() {
    prefix=$root/$1 program=$2
    shift 2
    [ -x "$prefix/bin/$program" ] || micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@"
}

create_virtual_environment() {
    prefix=$root/$1 requirements=$source_directory/$1-requirements.txt
    shift
    stamp="$* $(cksum < "$requirements")"
    [ "$(cat "$prefix/stamp" 2>/dev/null)" != "$stamp" ] || return 0
    "$uv" venv --quiet --clear --python "$root/python/bin/python3.13" "$prefix"
    "$uv" pip install --quiet --python "$prefix/bin/python" --requirement "$requirements"
    "$uv" pip install --quiet --python "$prefix/bin/python" --no-deps "$@"
    echo "$stamp" > "$prefix/stamp"
}

create_conda_environment llama.cpp llama-server 'llama.cpp=*=cpu*'
# SGLang has no build past Python 3.13.
create_conda_environment python python3.13 python=3.13 pip
uv=$root/python/bin/uv
[ -x "$uv" ] || "$root/python/bin/pip" install --quiet uv
create_virtual_environment sglang sglang==1.0.1 sglang-router==0.3.2
cp "$source_directory/sgl_kernel.py" "$root/sglang/lib/python3.13/site-packages/"
create_virtual_environment vllm vllm==0.36.0
