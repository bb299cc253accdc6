// Package bed runs real servers for tests and benchmarks: etcd, kube-apiserver and CoreDNS with the plugin.
package bed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Patience is how long a test waits for something that should happen. It is no speed target.
const Patience = 45 * time.Second

// T is the part of a test that the bed uses. The demo has one of its own.
type T interface {
	Context() context.Context
	TempDir() string
	Cleanup(func())
	Helper()
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

// Repo returns a path in the repository.
func Repo(elements ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", ".."}, elements...)...)
}

// Tool returns the path of a program from hack/tools.sh or the PATH, or fails the test with the way to get it.
func Tool(t T, name string) string {
	t.Helper()
	for _, candidate := range []string{Repo(".tools", "bin", name), name} {
		path, err := exec.LookPath(candidate)
		if err == nil {
			return path
		}
	}
	t.Fatalf(
		"%s is missing: run the tests through make, which fetches the Kubernetes programs; "+
			"docs/development.md lists the Debian packages for the rest",
		name,
	)
	return ""
}

// ReleaseBuild is the environment in which Go builds as it does for the image and for a release.
// Compiling CoreDNS takes minutes for each set of flags, so tests build either this way or with the race detector.
var ReleaseBuild = []string{"CGO_ENABLED=0", "GOFLAGS=-trimpath -buildvcs=false"}

// builds maps the arguments of each build to a func() (string, error) that runs it once.
var builds sync.Map

// Build compiles one of the repository's commands, once per process, and returns its path.
func Build(t T, pkg string, race bool) string {
	t.Helper()
	path := Repo("bin", fmt.Sprintf("race-%t", race), filepath.Base(pkg))
	once, _ := builds.LoadOrStore(path, sync.OnceValues(func() ([]byte, error) {
		return exec.Command(
			"go",
			"build",
			"-C",
			Repo(filepath.Dir(pkg)),
			fmt.Sprintf("-race=%t", race),
			"-o",
			path,
			"./"+filepath.Base(pkg),
		).CombinedOutput()
	}))
	output, err := once.(func() ([]byte, error))()
	if err != nil {
		t.Fatalf("building %s: %v\n%s", pkg, err, output)
	}
	return path
}

var portsTried atomic.Int32

func init() { portsTried.Store(rand.Int32N(10000)) }

// FreePort returns a port that is free for TCP and UDP. It lies below the ephemeral range, so no client takes it meanwhile.
func FreePort(t T) int {
	t.Helper()
	for range 1000 {
		port := 20000 + int(portsTried.Add(1))%12000
		address := fmt.Sprintf("127.0.0.1:%d", port)
		stream, err := net.Listen("tcp", address)
		if err == nil {
			_ = stream.Close()
			packets, err := net.ListenPacket("udp", address)
			if err == nil {
				_ = packets.Close()
				return port
			}
		}
	}
	t.Fatal("no free port")
	return 0
}

// Must fails the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until check passes.
func Eventually(t T, check func() error) {
	t.Helper()
	Within(t, Patience, check)
}

// Within is Eventually with another limit. The longer it has waited, the less often it asks,
// since many checks run a program or scrape a server, and so take the CPU from what they wait for.
func Within(t T, limit time.Duration, check func() error) {
	t.Helper()
	began := time.Now()
	for {
		err := check()
		if err == nil {
			return
		}
		waited := time.Since(began)
		if waited > limit {
			t.Fatalf("after %s: %v", limit, err)
		}
		time.Sleep(min(50*time.Millisecond+waited/10, 300*time.Millisecond))
	}
}

// Consistently fails the test if check does at any time in the period.
func Consistently(t T, period time.Duration, check func() error) {
	t.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		Must(t, check())
	}
}

// Equal returns an error unless got is want.
func Equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// WriteFile writes a file in one step, so that no reader sees half of it, and returns its path.
func WriteFile(t T, path, content string) string {
	t.Helper()
	draft := filepath.Join(filepath.Dir(path), ".draft")
	Must(t, errors.Join(os.WriteFile(draft, []byte(content), 0o600), os.Rename(draft, path)))
	return path
}

// Run runs a command to its end and returns its output, or fails the test with it.
func Run(t T, command *exec.Cmd) string {
	t.Helper()
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}
