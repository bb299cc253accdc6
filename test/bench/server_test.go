//go:build linux

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
)

// patience is for the largest inputs. It is no target.
const patience = 2 * time.Minute

// await polls without the bed's pause, which would show in what is being timed.
func await(b *testing.B, pause time.Duration, check func() error) {
	b.Helper()
	for began := time.Now(); ; time.Sleep(pause) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(began) > patience {
			b.Fatalf("after %s: %v", patience, err)
		}
	}
}

// process is a program that is measured through /proc.
type process struct {
	pid int
	b   *testing.B
}

// cpu returns the time that it has had on a core, in user and kernel mode.
func (p process) cpu() (total time.Duration) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.pid))
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err == nil {
			total += time.Duration(number(p.b, `^(\d+)`, string(content)))
		}
	}
	return total
}

// awaitIdle returns its CPU time once that has all but stopped growing.
func (p process) awaitIdle() time.Duration {
	const window = 200 * time.Millisecond
	used := -window
	await(p.b, window, func() error {
		before := used
		used = p.cpu()
		return bed.Equal("idle", used-before < window/20, true)
	})
	return used
}

// peak returns the most memory that it has had resident, in MiB.
func (p process) peak() float64 {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
	bed.Must(p.b, err)
	return number(p.b, `VmHWM:\s+(\d+)`, string(content)) / 1024
}

// server is a contender, running.
type server struct {
	*bed.CoreDNS
	process
}

func binary(b *testing.B) string {
	b.Helper()
	return bed.Build(b, "test/bench/coredns", false)
}

func corefile(directives ...string) string {
	return ".:{dns} {\nbind 127.0.0.1\n" + strings.Join(directives, "\n") + "\n}\n"
}

// launch starts a server on core 0.
func launch(b *testing.B, directives ...string) server {
	b.Helper()
	return serverOf(b, bed.Launch(b, corefile(directives...), "taskset", "-c", "0", binary(b)))
}

func serverOf(b *testing.B, s *bed.CoreDNS) server {
	b.Helper()
	return server{s, process{s.PID(), b}}
}

func (s server) awaitCode(service string, want int) {
	s.b.Helper()
	await(s.b, 10*time.Millisecond, func() error {
		if s.Exited() {
			s.b.Fatal("the server has exited")
		}
		reply, err := bed.Exchange(s.Addr, bed.Question{Type: dns.TypeA, Name: bed.Domain(service)})
		if err != nil {
			return err
		}
		return bed.Equal("the code for "+service, reply.Rcode, want)
	})
}

// awaitAddress returns as soon as a name has one address.
func (s server) awaitAddress(name, want string) {
	s.b.Helper()
	await(s.b, 200*time.Microsecond, func() error { return s.Check(dns.TypeA, name, want) })
}

func (s server) dnsperf(queries string, args ...string) string {
	_, port, _ := strings.Cut(s.Addr, ":")
	command := []string{"-c", "1", bed.Tool(s.b, "dnsperf"), "-s", "127.0.0.1", "-p", port, "-e", "-t", "1", "-d", queries}
	return bed.Run(s.b, exec.Command("taskset", append(command, args...)...))
}

// load is what a short spell of saturation showed.
type load struct {
	// micros is the server's CPU time for each answered query.
	micros float64
	// rate is in queries a second.
	rate       float64
	replyBytes float64
}

func (s server) saturate(queries string) load {
	before := s.cpu()
	output := s.dnsperf(queries, "-l", "0.15", "-q", "32")
	used := s.cpu() - before
	return load{
		micros:     float64(used.Microseconds()) / number(s.b, `Queries completed:\s+(\d+)`, output),
		rate:       number(s.b, `Queries per second:\s+([\d.]+)`, output),
		replyBytes: number(s.b, `packet size:.* response (\d+)`, output),
	}
}

var latencyLine = regexp.MustCompile(`(?m)^> [A-Z]+ \S+ \S+ ([\d.]+)$`)

// p99 returns that percentile of the latency, in µs, at a fixed rate.
func (s server) p99(queries string, rate float64) float64 {
	var all []float64
	for _, match := range latencyLine.FindAllStringSubmatch(s.dnsperf(queries, "-l", "2", "-v", "-Q", fmt.Sprint(int(rate))), -1) {
		seconds, _ := strconv.ParseFloat(match[1], 64)
		all = append(all, seconds*1e6)
	}
	if len(all) < 100 {
		s.b.Fatalf("dnsperf timed only %d queries", len(all))
	}
	slices.Sort(all)
	return all[len(all)*99/100]
}

func number(b *testing.B, pattern, text string) float64 {
	b.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		b.Fatalf("no %s in:\n%s", pattern, text)
	}
	value, err := strconv.ParseFloat(match[1], 64)
	bed.Must(b, err)
	return value
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
