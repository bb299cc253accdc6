package bed

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/clusterset/clusterset/internal/dns/cases"

	"github.com/miekg/dns"
)

// CoreDNS is the built binary, running.
type CoreDNS struct {
	*Process
	Addr string
	// Corefile is the path of the file.
	Corefile string

	ports *strings.Replacer
	ready string
	stats string
}

// Block returns a Corefile with one server block around the directives. It has a metrics and a readiness endpoint.
func Block(directives ...string) string {
	return ".:{dns} {\nbind 127.0.0.1\nerrors\nprometheus {metrics}\nready {ready}\n" + strings.Join(directives, "\n") + "\n}\n"
}

// Plugin returns a clusterset directive for the forward and reverse zones.
func Plugin(options ...string) string {
	return "clusterset " + cases.Zones + " {\n" + strings.Join(options, "\n") + "\n}"
}

// Serve starts the plugin on the cluster as Admin.
func (c *Cluster) Serve(options ...string) *CoreDNS {
	c.t.Helper()
	return StartCoreDNS(c.t, Block(Plugin(append([]string{"kubeconfig " + c.Kubeconfig}, options...)...)))
}

// StartCoreDNS runs the binary, built with the race detector, and waits until it listens.
func StartCoreDNS(t T, corefile string) *CoreDNS {
	t.Helper()
	s := Launch(t, corefile, Build(t, "plugin/coredns", true))
	s.AwaitStart()
	return s
}

// Launch runs a command line that ends in a CoreDNS binary.
// In the Corefile, {dns} stands for a free port, and {metrics} and {ready} for free addresses.
func Launch(t T, corefile string, command ...string) *CoreDNS {
	t.Helper()
	port := strconv.Itoa(FreePort(t))
	s := &CoreDNS{
		Addr: "127.0.0.1:" + port, Corefile: filepath.Join(t.TempDir(), "Corefile"),
		ready: fmt.Sprint("127.0.0.1:", FreePort(t)), stats: fmt.Sprint("127.0.0.1:", FreePort(t)),
	}
	s.ports = strings.NewReplacer("{dns}", port, "{metrics}", s.stats, "{ready}", s.ready)
	WriteFile(t, s.Corefile, s.ports.Replace(corefile))
	process := exec.Command(command[0], slices.Concat(command[1:], []string{"-conf", s.Corefile})...)
	process.Dir = Repo()
	s.Process = Start(t, process)
	return s
}

// AwaitStart waits until the server listens.
func (s *CoreDNS) AwaitStart() {
	s.t.Helper()
	Eventually(s.t, func() error {
		if s.Exited() {
			s.t.Fatal("CoreDNS has exited")
		}
		return Equal("started", strings.Contains(s.Output(), "CoreDNS-"), true)
	})
}

// Reload swaps the Corefile and reports whether CoreDNS took the new one.
func (s *CoreDNS) Reload(corefile string) bool {
	s.t.Helper()
	if strings.Contains(s.Output(), "plugin/reload:") {
		s.t.Fatal("take the reload directive out of this Corefile: inside Caddy, its polling is a data race with the signal")
	}
	seen := len(s.Output())
	WriteFile(s.t, s.Corefile, s.ports.Replace(corefile))
	s.Signal(syscall.SIGUSR1)
	var done, failed bool
	Eventually(s.t, func() error {
		news := s.Output()[seen:]
		done, failed = strings.Contains(news, "Reloading complete"), strings.Contains(news, "[ERROR] SIGUSR1")
		return Equal("the reload has ended", done || failed, true)
	})
	return done
}

// Question is a query with the way to send it.
type Question struct {
	Type uint16
	Name string
	TCP  bool
	// Buffer is the EDNS size, or 0 for a query without EDNS.
	Buffer uint16
	// From is the client's address.
	From string
}

// Exchange sends one query to a server.
func Exchange(server string, q Question) (*dns.Msg, error) {
	request := new(dns.Msg).SetQuestion(q.Name, q.Type)
	if q.Buffer > 0 {
		request.SetEdns0(q.Buffer, false)
	}
	client := &dns.Client{Timeout: 10 * time.Second}
	if q.TCP {
		client.Net = "tcp"
	} else if q.From != "" {
		client.Dialer = &net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(q.From)}}
	}
	reply, _, err := client.Exchange(request, server)
	return reply, err
}

// Ask sends one query.
func (s *CoreDNS) Ask(q Question) *dns.Msg {
	s.t.Helper()
	reply, err := Exchange(s.Addr, q)
	Must(s.t, err)
	return reply
}

// Check returns an error unless a query's result, as cases.Result gives it, is one of those allowed.
func (s *CoreDNS) Check(qtype uint16, name string, allowed ...string) error {
	reply, err := Exchange(s.Addr, Question{Type: qtype, Name: name, Buffer: 4096})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	got := cases.Result(reply)
	if !slices.Contains(allowed, got) {
		return fmt.Errorf("%s %s: got %s, want %s", dns.TypeToString[qtype], name, got, strings.Join(allowed, " or "))
	}
	return nil
}

// Await waits until a service's A query has the result.
func (s *CoreDNS) Await(service, want string) {
	s.t.Helper()
	Eventually(s.t, func() error { return s.Check(dns.TypeA, Domain(service), want) })
}

// Why returns the Extended DNS Error in the reply to a service's A query.
func (s *CoreDNS) Why(service string) string {
	s.t.Helper()
	return cases.ExtendedError(s.Ask(Question{Type: dns.TypeA, Name: Domain(service), Buffer: 1232}))
}

// Watch asks for a name's A records again and again,
// until the returned function is called or the test ends, and fails the test on any result but those allowed.
func (s *CoreDNS) Watch(name string, allowed ...string) (stop func()) {
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			if err := s.Check(dns.TypeA, name, allowed...); err != nil {
				s.t.Errorf("while watching: %v", err)
				return
			}
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		watching.Wait()
	})
	s.t.Cleanup(stop)
	return stop
}

// Ready asks the ready plugin.
func (s *CoreDNS) Ready() bool {
	_, status := Get("http://" + s.ready + "/ready")
	return status == http.StatusOK
}

// Metrics returns the text that Prometheus would scrape.
func (s *CoreDNS) Metrics() string {
	text, _ := Get("http://" + s.stats + "/metrics")
	return text
}

// Metric sums the plugin's series of that name, without its prefix, that have all the labels.
func (s *CoreDNS) Metric(name string, labels ...string) float64 {
	return SumMetric(s.Metrics(), "coredns_clusterset_"+name, labels...)
}

// AwaitMetric waits until Metric gives the value.
func (s *CoreDNS) AwaitMetric(want float64, name string, labels ...string) {
	s.t.Helper()
	Eventually(s.t, func() error { return Equal(fmt.Sprint(name, labels), s.Metric(name, labels...), want) })
}

// SumMetric sums the series of one name that have all the labels, each written as name="value".
func SumMetric(text, name string, labels ...string) (total float64) {
	for line := range strings.Lines(text) {
		rest, named := strings.CutPrefix(strings.TrimSpace(line), name)
		if !named || rest == "" || (rest[0] != '{' && rest[0] != ' ') ||
			slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(rest, label) }) {
			continue
		}
		value, _ := strconv.ParseFloat(rest[strings.LastIndexByte(rest, ' ')+1:], 64)
		total += value
	}
	return total
}

// Get fetches a URL on a connection of its own. The status is 0 if it could not.
func Get(url string) (body string, status int) {
	client := &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return err.Error(), 0
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	return string(content), response.StatusCode
}
