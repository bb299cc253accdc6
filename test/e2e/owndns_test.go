package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/dns/cases"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

// ownCorefile has a selector of the user's, which hides the Service "hidden".
const ownCorefile = `.:53 {
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        labels dns notin (off)
    }
    transfer cluster.local {
        to 127.0.0.1
    }
}
`

// ownPods are the addresses behind east's Services. West's pods have the second byte 2 in their place.
var ownPods = map[string][]string{"web": {"10.1.0.1", "fd00:1::1"}, "db": {"10.1.0.2", "fd00:1::2"}, "hidden": {"10.1.0.3"}}

// ownDNS is a cluster with a real kubernetes plugin in front of it.
type ownDNS struct {
	operator
	questions []bed.Question
}

// runCorefile runs what the cluster's DNS would, on a port and with a kubeconfig of the test's.
func (o ownDNS) runCorefile() *bed.CoreDNS {
	return bed.StartCoreDNS(o.t, strings.NewReplacer(
		":53 {", ":{dns} {\nbind 127.0.0.1\nprometheus {metrics}",
		"pods insecure", "pods insecure\nkubeconfig "+o.Kubeconfig,
		"clusterset {", "clusterset "+cases.Zones+" {\nkubeconfig "+o.Kubeconfig,
	).Replace(o.corefile()))
}

func createOwnServices(cluster *bed.Cluster, number string) {
	for name, addrs := range ownPods {
		service := bed.Service(name)
		if name == "db" {
			service = bed.HeadlessService(name)
			service.Spec.Selector = map[string]string{"app": name}
		}
		service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
		service.Labels = map[string]string{"dns": map[bool]string{true: "off", false: "on"}[name == "hidden"]}
		cluster.CreateService(service)
		for part, addr := range addrs {
			addr = strings.NewReplacer("10.1.", "10."+number+".", ":1::", ":"+number+"::").Replace(addr)
			slice := bed.OwnSlice(name, part, bed.Endpoints(addr, 0, 1)...)
			maps.Copy(slice.Labels, service.Labels)
			if name == "web" {
				slice.Endpoints[0].Hostname = nil
			}
			cluster.PutSlices(slice)
		}
	}
}

// everyQuestion asks for each type of record of each name that the cluster's own objects have, or could be thought to have.
func (o ownDNS) everyQuestion() (questions []bed.Question) {
	addrs := strings.Fields(o.Kubectl("get", "services", "web", "hidden", "-o", "jsonpath={.items[*].spec.clusterIPs[*]}"))
	names := []string{"dns-version.cluster.local.", "default.svc.cluster.local.", "10-1-0-1.default.pod.cluster.local."}
	for _, service := range []string{"web", "db", "hidden", "outside", "missing"} {
		addrs = append(addrs, ownPods[service]...)
		for _, prefix := range []string{"", "_http._tcp.", "pod-0.", "10-1-0-1.", "10-2-0-1.", "fd00-1--1.", "east.", "pod-0.east.", "pod-0.west."} {
			names = append(names, prefix+service+".default.svc.cluster.local.")
		}
	}
	for _, addr := range addrs {
		name, _ := dns.ReverseAddr(addr)
		questions = append(questions, bed.Question{Type: dns.TypePTR, Name: name})
	}
	for _, name := range names {
		for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypeCNAME, dns.TypeTXT} {
			questions = append(questions, bed.Question{Type: qtype, Name: name})
		}
	}
	return questions
}

// answers returns the server's reply to each question, with its additional records.
func (o ownDNS) answers(server *bed.CoreDNS) map[bed.Question][]string {
	all := map[bed.Question][]string{}
	for _, question := range o.questions {
		reply := server.Ask(question)
		all[question] = []string{dns.RcodeToString[reply.Rcode]}
		for _, record := range slices.Concat(reply.Answer, reply.Extra) {
			all[question] = append(all[question], record.String())
		}
		slices.Sort(all[question])
	}
	return all
}

// expectAnswers checks that the server answers as it did before. If allowsMoreNames is true, a PTR reply may have gained records.
func (o ownDNS) expectAnswers(server *bed.CoreDNS, before map[bed.Question][]string, allowsMoreNames bool) {
	o.t.Helper()
	for question, got := range o.answers(server) {
		want := before[question]
		if allowsMoreNames && question.Type == dns.TypePTR {
			got = slices.DeleteFunc(got, func(line string) bool { return !slices.Contains(want, line) })
			want = slices.DeleteFunc(slices.Clone(want), func(line string) bool { return line == "NXDOMAIN" })
		}
		if !slices.Equal(got, want) && (!allowsMoreNames || len(want) > 0) {
			o.t.Errorf("%s %s: got %q, want %q", dns.TypeToString[question.Type], question.Name, got, before[question])
		}
	}
}

func TestTheClustersOwnAnswersOutlastExportsAndImports(t *testing.T) {
	t.Parallel()
	o := ownDNS{operator: newOperator(t, bed.ClusterOptions{})}
	west := bed.StartCluster(t, bed.ClusterOptions{})
	o.setCorefile("kube-system", "coredns", ownCorefile)
	createOwnServices(o.Cluster, "1")
	createOwnServices(west, "2")
	o.Kubectl("create", "service", "externalname", "outside", "--external-name", "web.default.svc.cluster.local")

	bed.Step(t, "record the cluster's own answers before any export")
	o.questions = o.everyQuestion()
	// This server stands for a platform's DNS, which `enable` cannot edit.
	unedited := o.runCorefile()
	ownPod, westPod := "2.0.1.10.in-addr.arpa.", "2.0.2.10.in-addr.arpa."
	bed.Eventually(t, func() error { return unedited.Check(dns.TypePTR, ownPod, "pod-0.db.default.svc.cluster.local.") })
	before := o.answers(unedited)

	bed.Step(t, "both clusters export their Services")
	o.InstallChart("clusterID=east", "controller.enabled=true")
	o.RunChartController("")
	west.StartController("--cluster-id=west", "--hub-kubeconfig", o.KubeconfigFor(bed.Login{Namespace: bed.ChartNamespace}))
	for name := range ownPods {
		o.CreateExport(name)
		west.CreateExport(name)
	}
	awaitSlices := func(selector string, want int) {
		t.Helper()
		bed.Eventually(t, func() error {
			return bed.Equal("slices with "+selector, len(strings.Fields(o.Kubectl("get", "endpointslices", "-l", selector, "-o", "name"))), want)
		})
	}
	awaitSlices(mcs.LabelServiceName, 10)
	bed.Eventually(t, func() error { return unedited.Check(dns.TypePTR, westPod, "pod-0.west.db.default.svc.cluster.local.") })

	for _, mode := range []struct {
		options []string
		copies  int
	}{
		{nil, 0},
		{[]string{"allocate 243.0.0.0/24 fd00:243::/64"}, 0},
		{[]string{"allocate 243.0.0.0/24 fd00:243::/64", "route"}, 6},
		{[]string{"allocate 243.1.0.0/24 fd00:244::/64", "route", "hub " + o.Kubeconfig}, 6},
		{[]string{"allocate service"}, 6},
	} {
		bed.Step(t, fmt.Sprint("the answers hold with the options ", mode.options))
		arguments := []string{"enable", "--yes", "--force", "--option", "cluster_id east"}
		for _, option := range mode.options {
			arguments = append(arguments, "--option", option)
		}
		bed.Run(t, o.CLICommand(arguments...))
		inPlace := o.runCorefile()
		o.ExpectCLI(0, "enable --yes --forward "+inPlace.Addr)
		forwarding := o.runCorefile()
		forwarding.Await("db", "10.1.0.2, 10.2.0.2")
		if mode.options != nil {
			inPlace.AwaitMetric(1, "allocator_leader")
		}
		awaitSlices(marks.Copied, mode.copies)

		o.expectAnswers(inPlace, before, false)
		o.expectAnswers(forwarding, before, false)
		o.expectAnswers(unedited, before, true)
		// A CoreDNS that holds no imported slice knows no other cluster's pod.
		bed.Must(
			t,
			errors.Join(forwarding.Check(dns.TypePTR, westPod, "NXDOMAIN"), forwarding.Check(dns.TypePTR, "1.0.2.10.in-addr.arpa.", "NXDOMAIN")),
		)
		forwarding.Stop()
		inPlace.Stop()
	}

	bed.Step(t, "uninstall restores the Corefile")
	o.ExpectCLI(0, "uninstall --corefile-only --yes")
	bed.Must(t, bed.Equal("the Corefile", o.corefile(), ownCorefile))
	output, _ := o.CLICommand("diagnose").CombinedOutput()
	bed.Must(
		t,
		bed.Equal(fmt.Sprintf("diagnose tells of the missing selector in %s", output), strings.Contains(string(output), "NOTE (selector)"), true),
	)
}
