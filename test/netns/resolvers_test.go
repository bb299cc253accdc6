//go:build linux

package netns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/node"

	"github.com/miekg/dns"
)

const clusterDNS, unbound = "192.168.0.53", "192.168.0.54"

// resolver returns the data that a client finds for a row, or false if it cannot ask for that type.
type resolver func(row cases.Row) (data []string, asked bool)

func TestRealResolvers(t *testing.T) {
	t.Parallel()
	dir := bed.Repo("testdata", "cases")
	rows, err := cases.Read(dir)
	bed.Must(t, err)
	cluster := node.StartCluster(t, bed.ClusterOptions{})
	cluster.Kubectl("apply", "--validate=false", "-f", dir)
	server := bed.StartCoreDNS(t, node.Corefile(clusterDNS, cluster, bed.Plugin("kubeconfig "+cluster.Kubeconfig))+
		// With no plugin after it, the plugin speaks for the whole of the reverse zones, as Unbound expects of an authority.
		"in-addr.arpa:53 ip6.arpa:53 clusterset.local:53 {\nbind "+clusterDNS+"\n"+bed.Plugin("kubeconfig "+cluster.Kubeconfig)+"\n}\n")
	server.AwaitOutput("Synced")
	pod := node.MustHost(t, nil, "10.9.0.1")
	pod.UseDNS(clusterDNS, "default")

	for name, resolve := range map[string]resolver{"glibc": glibc(t, pod), "busybox": busybox(t, pod), "Go": goResolver(t)} {
		asked := 0
		for _, row := range rows {
			// These clients refuse to send such names.
			if strings.ContainsAny(row.Name, `\*`) {
				continue
			}
			data, ok := resolve(row)
			if !ok {
				continue
			}
			asked++
			want := strings.NewReplacer("NXDOMAIN", "", "NODATA", "").Replace(row.Want)
			got := cases.Sorted(slices.Compact(slices.Sorted(slices.Values(data)))...)
			if got != want {
				t.Errorf("%s, %s: got %q, want %s", name, row, got, row.Want)
			}
		}
		if t.Logf("%s: %d of %d rows", name, asked, len(rows)); asked < len(rows)/2 {
			t.Errorf("%s asked too few", name)
		}
	}

	startUnbound(t)
	for _, row := range rows {
		reply, err := bed.Exchange(unbound+":53", bed.Question{Type: row.Type, Name: row.Name, Buffer: 1232})
		bed.Must(t, err)
		got := cases.Result(reply)
		if !strings.EqualFold(got, row.Want) {
			t.Errorf("Unbound, %s: got %s, want %s", row, got, row.Want)
		}
	}
}

func matches(pattern string, output []byte) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(output, -1) {
		found = append(found, string(match[1]))
	}
	return found
}

// glibc gets names without their final dot, so that most go through the search list first.
func glibc(t *testing.T, pod *node.Host) resolver {
	t.Helper()
	getent := bed.Tool(t, "getent")
	return func(row cases.Row) ([]string, bool) {
		name := strings.TrimSuffix(row.Name, ".")
		// getent fails when it finds nothing, which is a result like any other.
		output, _ := pod.Command(getent, "--no-addrconfig", "--service", "dns", "ahosts", name).Output()
		if row.Type == dns.TypeA {
			return matches(`(?m)^([\d.]+) `, output), true
		}
		return matches(`(?m)^(\S*:\S*) `, output), row.Type == dns.TypeAAAA
	}
}

func busybox(t *testing.T, pod *node.Host) resolver {
	t.Helper()
	program := bed.Tool(t, "busybox")
	patterns := map[uint16]string{
		dns.TypeA: `Name:.*\nAddress: (.*)`, dns.TypeAAAA: `Name:.*\nAddress: (.*)`, dns.TypeSRV: `service = \d+ \d+ (.*)`,
		dns.TypePTR: `name = (.*)`, dns.TypeNS: `nameserver = (.*)`, dns.TypeTXT: `text = (.*)`,
	}
	return func(row cases.Row) ([]string, bool) {
		output, _ := pod.Command(program, "nslookup", "-type="+dns.TypeToString[row.Type], row.Name).Output()
		data := matches(patterns[row.Type], output)
		for i := range data {
			if strings.HasSuffix(data[i], ".local") {
				data[i] += "."
			}
		}
		return data, true
	}
}

func goResolver(t *testing.T) resolver {
	t.Helper()
	r := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, clusterDNS+":53")
	}}
	return func(row cases.Row) (data []string, asked bool) {
		var err error
		switch row.Type {
		case dns.TypeA, dns.TypeAAAA:
			var addrs []net.IP
			addrs, err = r.LookupIP(t.Context(), map[uint16]string{dns.TypeA: "ip4", dns.TypeAAAA: "ip6"}[row.Type], row.Name)
			for _, addr := range addrs {
				data = append(data, addr.String())
			}
		case dns.TypeSRV:
			var targets []*net.SRV
			_, targets, err = r.LookupSRV(t.Context(), "", "", row.Name)
			for _, target := range targets {
				data = append(data, fmt.Sprint(target.Port, " ", target.Target))
			}
		default:
			return nil, false
		}
		failure, ok := errors.AsType[*net.DNSError](err)
		if err != nil && (!ok || !failure.IsNotFound) {
			data = []string{err.Error()}
		}
		return data, true
	}
}

func startUnbound(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	config := fmt.Sprintf(`server:
  interface: %s
  access-control: 192.168.0.0/24 allow
  username: ""
  chroot: ""
  directory: %q
  pidfile: ""
  use-syslog: no
  module-config: iterator
  qname-minimisation: yes
  qname-minimisation-strict: yes
  use-caps-for-id: yes
  unblock-lan-zones: yes
`, unbound, dir)
	for zone := range strings.FieldsSeq(cases.Zones) {
		config += fmt.Sprintf("stub-zone:\n  name: %s\n  stub-addr: %s\n", zone, clusterDNS)
	}
	bed.Start(
		t,
		exec.Command(bed.Tool(t, "unbound"), "-d", "-c", bed.WriteFile(t, filepath.Join(dir, "unbound.conf"), config)),
	).AwaitOutput(
		"start of service",
	)
}
