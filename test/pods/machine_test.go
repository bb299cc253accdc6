//go:build linux

package pods

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"text/template"

	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/node"
)

// machine is a node's namespaces. The test's own namespace routes between the machines and their pods, and to nowhere else.
// The files in testdata are templates over the exported fields.
type machine struct {
	// Name is also the name of the machine's link in the test's own network namespace.
	Name string
	// Dir has the machine's settings, logs and disks.
	Dir      string
	Addr     string
	Gateway  string
	PodRange string
	// BusyBox names an image that the machine has.
	BusyBox string

	// Killing init kills everything that runs on the machine.
	init   *bed.Process
	cgroup *os.File
}

// startMachine takes a number from 1, which keeps the machine's addresses apart from the others'.
func startMachine(t *testing.T, name string, number int) *machine {
	t.Helper()
	m := &machine{
		Name:     name,
		Dir:      t.TempDir(),
		Addr:     fmt.Sprintf("172.30.%d.2", number),
		Gateway:  fmt.Sprintf("172.30.%d.1", number),
		PodRange: fmt.Sprintf("10.244.%d.0/24", number),
		BusyBox:  busyBoxImage,
		cgroup:   node.NewCgroup(t),
	}
	settings, err := filepath.Glob("testdata/node/*")
	bed.Must(t, err)
	for _, file := range settings {
		bed.WriteFile(t, m.path(filepath.Base(file)), m.render(t, file))
	}

	command := exec.Command("testdata/init.sh", name, m.Dir)
	command.SysProcAttr = m.inCgroup()
	command.SysProcAttr.Cloneflags = syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS
	command.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS | syscall.CLONE_NEWCGROUP
	m.init = bed.Start(t, command)
	m.init.AwaitOutput("the node is up")
	m.connect(t)
	return m
}

func (m *machine) connect(t *testing.T) {
	t.Helper()
	bed.Run(t, exec.Command("ip", "link", "add", m.Name, "up", "type", "veth", "peer", "name", "eth0", "netns", fmt.Sprint(m.init.PID())))
	bed.Run(t, exec.Command("ip", "address", "add", m.Gateway+"/24", "dev", m.Name))
	bed.Run(t, m.command("ip", "link", "set", "eth0", "up"))
	bed.Run(t, m.command("ip", "address", "add", m.Addr+"/24", "dev", "eth0"))
	bed.Run(t, m.command("ip", "route", "add", "default", "via", m.Gateway))
	bed.Run(t, exec.Command("ip", "route", "add", m.PodRange, "via", m.Addr))
}

// filter adds a rule to a hook of some network namespace, until undo is called. nft runs a command there.
func filter(t *testing.T, nft func(args ...string) *exec.Cmd, hook, rule string) (undo func()) {
	t.Helper()
	table := "ip fault" + rand.Text()
	const rules = "add table %s; add chain %[1]s one { type filter hook %[2]s priority 0; }; add rule %[1]s one %[3]s"
	bed.Run(t, nft("nft", fmt.Sprintf(rules, table, hook, rule)))
	return sync.OnceFunc(func() { bed.Run(t, nft("nft", "delete table "+table)) })
}

// dropBetweenMachines drops the packets that match, on their way from one machine to another.
func dropBetweenMachines(t *testing.T, match string) (mend func()) {
	t.Helper()
	onRouter := func(args ...string) *exec.Cmd { return exec.Command(args[0], args[1:]...) }
	return filter(t, onRouter, "prerouting", match+" drop")
}

// die takes the machine off the network and stops all that runs on it, until revive is called.
func (m *machine) die(t *testing.T) (revive func()) {
	t.Helper()
	freeze := func(value string) {
		bed.Must(t, os.WriteFile(filepath.Join(m.cgroup.Name(), "cgroup.freeze"), []byte(value), 0))
	}
	mend := dropBetweenMachines(t, "iifname "+m.Name)
	freeze("1")
	revive = sync.OnceFunc(func() {
		freeze("0")
		mend()
	})
	t.Cleanup(revive)
	return revive
}

// signal sends a signal to the machine's processes that run a program. The test has started all that the machine has.
func (m *machine) signal(t *testing.T, signal, program string) {
	t.Helper()
	ids := strings.Fields(bed.Run(t, m.command(bed.Tool(t, "busybox"), "pidof", program)))
	bed.Run(t, m.command(append([]string{bed.Tool(t, "busybox"), "kill", "-" + signal}, ids...)...))
}

func (m *machine) path(name string) string { return filepath.Join(m.Dir, name) }

func (m *machine) render(t *testing.T, file string) string {
	t.Helper()
	parsed, err := template.ParseFiles(file)
	bed.Must(t, err)
	var text strings.Builder
	bed.Must(t, parsed.Execute(&text, m))
	return text.String()
}

func (m *machine) inCgroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(m.cgroup.Fd())}
}

// command returns a command that runs on the machine.
func (m *machine) command(args ...string) *exec.Cmd {
	command := exec.Command("nsenter", slices.Concat([]string{"--all", "--target", fmt.Sprint(m.init.PID())}, args)...)
	command.SysProcAttr = m.inCgroup()
	return command
}

// serve runs a program for as long as the machine does, with its output in PROGRAM.log.
func (m *machine) serve(t *testing.T, program string, args ...string) {
	t.Helper()
	log, err := os.Create(m.path(program + ".log"))
	bed.Must(t, err)
	defer log.Close()
	command := m.command(append([]string{bed.Tool(t, program)}, args...)...)
	command.Stdout, command.Stderr = log, log
	bed.Must(t, command.Start())
	go func() { _ = command.Wait() }()
}

// printTails shows the end of each log that matches a pattern in the machine's folder.
func (m *machine) printTails(pattern string, lines int) {
	files, _ := filepath.Glob(m.path(pattern))
	for _, file := range files {
		// A pod's log may just have been deleted.
		content, _ := os.ReadFile(file)
		all := slices.Collect(strings.Lines(string(content)))
		fmt.Printf("%s: %s ends:\n%s\n", m.Name, strings.TrimPrefix(file, m.Dir), strings.Join(all[max(0, len(all)-lines):], ""))
	}
}
