# The commands that are measured, and what makes their inputs. BASE is the target's URL, and LENGTH is in seconds.
ulimit -n "$(ulimit -Hn)"

ours() { "$MCPRAMP" "$@"; }
load() { ours run --json --warmup 0s --threads "${THREADS:-1}" --duration "${LENGTH}s" "$@"; }
echo_calls() { load "$BASE/mcp" --tool echo --args '{"q":"item-${n}"}' "$@"; }
over_stdio() { load --tool echo --args '{"q":"item-${n}"}' -c 256 -- taskset -c "$TARGET_CORE" "$BENCH" target --stdio; }

with_agent() {
    ours agent --listen 127.0.0.1:0 --threads 1 --once | {
        read -r _ _ agent
        ours run --json --warmup 0s --duration "${LENGTH}s" "$BASE/mcp" --tool echo --args '{"q":"item-${n}"}' --agent "$agent" "$@"
    }
}

with_headers() {
    "$@" -H 'content-type: application/json' -H 'accept: application/json, text/event-stream' \
        -H 'mcp-protocol-version: 2026-07-28' -H 'mcp-method: tools/call' -H 'mcp-name: echo' "$BASE/mcp"
}
by_wrk() { with_headers wrk -t 1 -c 64 -d "${LENGTH}s" -s call.lua; }
by_h2load() { with_headers h2load -t 1 -c 1 -m 100 -D "$LENGTH" -d call.json; }
by_oha() { with_headers oha --no-tui --output-format json --insecure -z "${LENGTH}s" -m POST -D call.json "$@"; }
by_k6() { k6 run --quiet --no-usage-report --address 127.0.0.1:0 "$@"; }

certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout tls.key -out tls.crt
}

# gateway LISTEN UPSTREAM
gateway() {
    sed "s/LISTEN/$1/; s/UPSTREAM/$2/" nginx.conf >gateway.conf
    PATH=$PATH:/usr/sbin exec nginx -p "$PWD" -c gateway.conf -e stderr
}

# A million rows of 100 bytes.
rows() {
    [ -e rows.jsonl ] ||
        seq -f '{"q":"item-%07.0f of the catalogue, with enough words after it to fill up one hundred bytes: done"}' 1000000 >rows.jsonl
}

day() { [ -e day.json ] || "$BENCH" day --out day.json; }

saved_runs() {
    MCPRAMP_HOME=home-$1 ours run --tool echo -n 10 -- "$BENCH" target --stdio || return
    python3 -c 'import shutil, sys; [shutil.copytree(sys.argv[1], f"{sys.argv[1]}{n}") for n in range(1, int(sys.argv[2]))]' home-"$1"/runs/* "$1"
}
