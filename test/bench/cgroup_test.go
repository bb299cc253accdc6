//go:build linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

// The chart's limits on a replica's memory, in MiB.
const (
	chartLimit      = 170
	controllerLimit = 256
)

var ownMemoryGroup = regexp.MustCompile(`(?m)^\d+:memory:(.*)$`)

// newCgroup returns the folder of a control group with a limit in MiB. It is removed when the benchmark ends.
func newCgroup(b *testing.B, limit int) string {
	b.Helper()
	own, err := os.ReadFile("/proc/self/cgroup")
	bed.Must(b, err)
	parent, limitFile := "/sys/fs/cgroup", "memory.max"
	versionOne := ownMemoryGroup.FindSubmatch(own)
	if versionOne != nil {
		parent, limitFile = filepath.Join(parent, "memory", string(versionOne[1])), "memory.limit_in_bytes"
	}
	dir, err := os.MkdirTemp(parent, "clusterset-bench-")
	if err != nil {
		b.Fatalf("a memory limit needs root and a writable cgroup file system: %v", err)
	}
	b.Cleanup(func() { bed.Must(b, os.Remove(dir)) })
	bed.Must(b, os.WriteFile(filepath.Join(dir, limitFile), fmt.Append(nil, limit<<20), 0o600))
	return dir
}

// launchLimited starts a server that the kernel kills past the chart's limit.
// It runs a copy of the binary that is made inside the limit, so that the binary's pages count too.
func launchLimited(b *testing.B, directives ...string) server {
	b.Helper()
	const script = `echo $$ >"$1/cgroup.procs" && cp "$2" "$3" && sync "$3" && shift 2 && exec taskset -c 0 "$@"`
	duplicate := filepath.Join(b.TempDir(), "coredns")
	return serverOf(b, bed.Launch(b, corefile(directives...), "sh", "-c", script, "sh", newCgroup(b, chartLimit), binary(b), duplicate))
}

// limitedController returns a program that runs a copy of the controller, which the kernel kills past the chart's limit.
func limitedController(b *testing.B) string {
	b.Helper()
	dir := b.TempDir()
	const script = "#!/bin/sh\necho $$ >%[1]q/cgroup.procs && cp %[2]q %[3]q && sync %[3]q && exec %[3]q \"$@\"\n"
	text := fmt.Sprintf(script, newCgroup(b, controllerLimit), bed.Build(b, "plugin/clusterset-controller", false), filepath.Join(dir, "copy"))
	program := bed.WriteFile(b, filepath.Join(dir, "limited"), text)
	bed.Must(b, os.Chmod(program, 0o700))
	return program
}
