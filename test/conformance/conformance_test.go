//go:build linux

// Package conformance runs SIG Multicluster's suite against the built binary. It needs root.
package conformance

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model/version"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/node"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestMain(m *testing.M) { node.Main(m) }

// member is one cluster of the clusterset.
type member struct {
	*bed.Cluster
	name string
	// number keeps the member's addresses apart from every other member's.
	number  int
	dual    bool
	host    *node.Host
	dns     *bed.CoreDNS
	dnsAddr string
}

func (m *member) addrs(ipv4, ipv6 string) []string {
	if m.dual {
		return []string{ipv4, ipv6}
	}
	return []string{ipv4}
}

func startMember(t *testing.T, name string, number int, dual bool) *member {
	t.Helper()
	m := &member{name: name, number: number, dual: dual, dnsAddr: fmt.Sprint("192.168.0.", 10+number)}
	m.Cluster = node.StartCluster(t, bed.ClusterOptions{ServiceRanges: strings.Join(m.addrs("10.96.0.0/16", "fd00:96::/112"), ",")})
	bed.Start(t, exec.Command(bed.Tool(t, "kube-controller-manager"), "--kubeconfig", m.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--controllers", "deployment,replicaset,statefulset,endpointslice,namespace,garbagecollector"))
	m.host = node.MustHost(t, nil, m.addrs(fmt.Sprint("192.168.1.", number), fmt.Sprint("fd00:192::", number))...)
	m.host.Join(m.Cluster, nodeName, "zone-a", "nftables")
	m.dns = bed.StartCoreDNS(t, node.Corefile(m.dnsAddr, m.Cluster, ""))
	startKubelet(t, m)
	return m
}

// keepRunning calls step again and again until the test ends. Its errors are races with the suite, or show as failed specs.
func keepRunning(t *testing.T, step func(context.Context) error) {
	t.Helper()
	var running sync.WaitGroup
	var last error
	running.Go(func() {
		for run.Sleep(t.Context(), 250*time.Millisecond) {
			err := step(t.Context())
			if err != nil && t.Context().Err() == nil {
				last = err
			}
		}
	})
	t.Cleanup(func() {
		if running.Wait(); t.Failed() {
			t.Log("the test bed's last error:", last)
		}
	})
}

func mergedKubeconfig(t *testing.T, members []*member) string {
	t.Helper()
	merged := clientcmdapi.NewConfig()
	for _, m := range members {
		own, err := clientcmd.LoadFromFile(m.Kubeconfig)
		bed.Must(t, err)
		merged.Clusters[m.name], merged.AuthInfos[m.name] = own.Clusters["test"], own.AuthInfos["test"]
		merged.Contexts[m.name] = &clientcmdapi.Context{Cluster: m.name, AuthInfo: m.name}
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	bed.Must(t, clientcmd.WriteToFile(*merged, path))
	return path
}

var reportFolder = flag.String("reports", "", "a folder to keep the suite's reports in")

var summary = regexp.MustCompile(`(?m)^(SUCCESS|FAIL)! .*$`)

// expectSuite runs the suite, checks Ginkgo's summary against the pattern, and returns the suite's own report.
func expectSuite(t *testing.T, kubeconfig, want string, selection ...string) string {
	t.Helper()
	command := exec.Command(bed.Build(t, "test/conformance/suite", true), "-kubeconfig", kubeconfig, "-contexts", "east,west",
		"-project", "clusterset", "-version", version.Number, "-ginkgo.no-color")
	command.Args = append(command.Args, selection...)
	command.Dir = t.TempDir()
	output, _ := command.CombinedOutput()
	got := summary.FindString(string(output))
	t.Log(got)
	if !regexp.MustCompile(want).MatchString(got) {
		t.Errorf("want %q; the suite's output ends:\n%s", want, output[max(0, len(output)-6000):])
	}
	report, err := os.ReadFile(filepath.Join(command.Dir, "report.yaml"))
	bed.Must(t, err)
	return string(report)
}

// allocate installs the chart with the values, and runs the plugin with the chart's account and the option.
func (m *member) allocate(t *testing.T, option string, values ...string) {
	t.Helper()
	m.InstallChart(append(values, "clusterID="+m.name, "controller.enabled=true", "hub.secretName=hub")...)
	kubeconfig := m.AccountKubeconfig(bed.ChartNamespace, "clusterset")
	plugin := fmt.Sprintf("clusterset {\nkubeconfig %s\ncluster_id %s\n%s\n}", kubeconfig, m.name, option)
	// CoreDNS is restarted and not reloaded, since on a reload the kubernetes plugin trips the race detector by itself.
	m.dns.Stop()
	m.dns = bed.StartCoreDNS(t, node.Corefile(m.dnsAddr, m.Cluster, plugin))
}

// expectOneAddress checks what the suite does not: that a service has the same addresses of the pool in every cluster.
func expectOneAddress(t *testing.T, members []*member) {
	t.Helper()
	service := bed.Service("same")
	service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	members[0].Export(service, "10.250.0.1")
	var got []string
	for _, m := range members {
		m.Kubectl("wait", "--for=create", "serviceimport/same")
		got = append(got, m.AwaitIPs("same", len(m.addrs("", ""))))
	}
	if got[0] != got[1] || !strings.HasPrefix(got[0], "243.0.") {
		t.Errorf("the clusters have %q", got)
	}
	members[0].DeleteExport("same")
}

func TestConformance(t *testing.T) {
	for _, tool := range []string{"nslookup", "nc", "socat"} {
		bed.Tool(t, tool)
	}
	for i, stack := range []string{"single-stack", "dual-stack"} {
		t.Run(stack, func(t *testing.T) {
			t.Parallel()
			members := []*member{startMember(t, "east", 2*i+1, i == 1), startMember(t, "west", 2*i+2, i == 1)}
			kubeconfig := mergedKubeconfig(t, members)
			hub := members[0]
			hub.InstallHub("east", "west")
			for _, m := range members {
				m.InstallChart("clusterID="+m.name, "controller.enabled=true", "hub.secretName=hub")
				m.RunChartController(hub.MemberKubeconfig(m.name)).AwaitMetric(1, "leader")
			}
			t.Run("without the plugin", func(t *testing.T) {
				expectSuite(t, kubeconfig, `^FAIL! -- 0 Passed \| 1 Failed`, "-ginkgo.focus", "for a headless service should return the ready")
			})

			for _, m := range members {
				m.allocate(t, "allocate service", "allocate.mode=service")
			}
			t.Run("the whole suite", func(t *testing.T) {
				report := expectSuite(t, kubeconfig, `^SUCCESS! -- \d+ Passed \| 0 Failed \| 0 Pending \| 0 Skipped`)
				if *reportFolder != "" {
					bed.WriteFile(t, filepath.Join(*reportFolder, "conformance-"+stack+".yaml"), report)
				}
			})

			const pool = "243.0.0.0/16 fd00:243::/64"
			for _, m := range members {
				m.allocate(t, "allocate "+pool+"\nroute\nhub "+hub.MemberKubeconfig(m.name),
					"allocate.mode=hub", "allocate.route=true", "allocate.cidrs={"+strings.ReplaceAll(pool, " ", ",")+"}")
			}
			t.Run("one address", func(t *testing.T) { expectOneAddress(t, members) })
			t.Run("hub and route", func(t *testing.T) {
				expectSuite(t, kubeconfig, `^SUCCESS! -- \d\d? Passed \| 0 Failed`, "-ginkgo.label-filter", "Connectivity || DNS")
			})
			t.Run("hub allocation", func(t *testing.T) {
				expectSuite(t, kubeconfig, `^SUCCESS! -- 2 Passed \| 0 Failed`, "-ginkgo.focus", "IP should be allocated")
			})
		})
	}
}
