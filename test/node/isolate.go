//go:build linux

// Package node gives tests a network of their own, with hosts in network namespaces and a real kube-proxy. It needs root.
package node

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/clusterset/clusterset/test/figures"
)

// runVariable has the name of the run's temporary folder and of its cgroup. It is set only inside the namespaces.
const runVariable = "CLUSTERSET_TEST_RUN"

// Router is an address of the test's own namespace, which every host can reach.
const Router = "192.168.0.1"

// forwarding makes a namespace a router whose IPv6 addresses work at once.
const forwarding = `
ip link set lo up
echo 1 > /proc/sys/net/ipv4/ip_forward
echo 1 > /proc/sys/net/ipv6/conf/all/forwarding
echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad
`

// Main is a TestMain. It runs the tests in new network, mount and process namespaces, so that no packet gets out.
// However they end, no process, mount, cgroup or temporary file is left behind.
func Main(m *testing.M) {
	if os.Getenv(runVariable) == "" {
		os.Exit(runIsolated())
	}
	setup := "mount -t proc proc /proc; mkdir -p /run/netns; mount -t tmpfs tmpfs /run/netns" + forwarding +
		"ip address add " + Router + "/24 dev lo"
	output, err := exec.Command("sh", "-ec", setup).CombinedOutput()
	if err != nil {
		log.Fatalf("cannot set up the test's network, which needs the iproute2 package: %v\n%s", err, output)
	}
	os.Exit(figures.Run(m))
}

// runIsolated runs this program again as the first process of new namespaces, which end with it. It returns the exit code.
func runIsolated() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	scratch, err := os.MkdirTemp("", "clusterset-test-")
	if err != nil {
		log.Print(err)
		return 1
	}
	run := filepath.Base(scratch)
	again := exec.CommandContext(ctx, os.Args[0], os.Args[1:]...)
	again.Env = append(os.Environ(), runVariable+"="+run, "TMPDIR="+scratch)
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGKILL,
	}
	runErr := again.Run()
	if again.Process == nil {
		log.Printf("cannot make namespaces; run this as root: %v", runErr)
	}
	cleanErr := errors.Join(removeCgroups(run), os.RemoveAll(scratch))
	if cleanErr != nil {
		log.Printf("cannot clean up: %v", cleanErr)
	}
	if runErr != nil || cleanErr != nil {
		return 1
	}
	return 0
}
