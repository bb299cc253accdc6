package cli

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/kube/run"

	"github.com/miekg/dns"
	"github.com/spf13/pflag"
)

const (
	replicaTimeout = 15 * time.Second       // for all the questions of one command
	catchUpTime    = 500 * time.Millisecond // for a change that came between reading the cluster and asking
)

// What came of asking a replica.
const (
	replicaAgrees  = "agrees"
	replicaDiffers = "differs"
	replicaUnasked = "unanswered"
)

// confirmation is what a running replica says, against what the command has worked out from the objects.
type confirmation struct {
	Result string `json:"result"`
	Server string `json:"server,omitempty"`
	Detail string `json:"detail,omitempty"`
}

func (c confirmation) String() string {
	switch c.Result {
	case replicaAgrees:
		return c.Server + " answers the same"
	case replicaDiffers:
		return fmt.Sprintf("%s differs: %s; read its log", c.Server, c.Detail)
	}
	return fmt.Sprintf("none answers, so this is only what the plugin would say: %s", c.Detail)
}

func addDNSServerFlag(flags *pflag.FlagSet, server *string) {
	flags.StringVar(server, "dns-server", "",
		"The DNS server to compare with, as HOST[:PORT]; by default a pod of the plugin's, by port-forward")
}

// findServer returns the address of the server that was named, or else of a port-forward that lasts until ctx ends.
func (s *session) findServer(ctx context.Context, installs install.All, named string) (address, description string, err error) {
	if named == "" {
		address, pod, err := s.forwardPort(ctx, installs.Serving())
		return address, "pod " + pod + ", by port-forward", err
	}
	_, _, err = net.SplitHostPort(named)
	if err != nil {
		named = net.JoinHostPort(strings.Trim(named, "[]"), "53")
	}
	return named, named, nil
}

// ask uses TCP, which is all that a port-forward carries.
func ask(ctx context.Context, server, name string, qtype uint16) (*dns.Msg, error) {
	client := &dns.Client{Net: "tcp", Timeout: 2 * time.Second}
	reply, _, err := client.ExchangeContext(ctx, new(dns.Msg).SetQuestion(name, qtype).SetEdns0(dns.DefaultMsgSize, false), server)
	return reply, err
}

// confirmNames asks a replica for each name, for as long as there is time. It returns the worst result, and each name's.
func (s *session) confirmNames(ctx context.Context, v *survey.Survey, named string, names []string) (confirmation, map[string]string) {
	ctx, cancel := context.WithTimeout(ctx, replicaTimeout)
	defer cancel()
	results := map[string]string{}
	address, server, err := s.findServer(ctx, v.Installs, named)
	if err != nil {
		return confirmation{Result: replicaUnasked, Detail: err.Error() + "; --dns-server names one to ask"}, results
	}
	overall := confirmation{Result: replicaAgrees, Server: server}
	for _, name := range names {
		difference, err := compare(ctx, v, address, name)
		if difference != "" && overall.Result == replicaAgrees && run.Sleep(ctx, catchUpTime) {
			difference, err = compare(ctx, v, address, name)
		}
		switch {
		case err != nil && len(results) == 0:
			return confirmation{Result: replicaUnasked, Server: server, Detail: err.Error()}, results
		case err != nil:
			s.out.Warn("only %d of %d names were confirmed: %v", len(results), len(names), err)
			return overall, results
		case difference != "":
			results[name] = replicaDiffers
			overall = confirmation{Result: replicaDiffers, Server: server, Detail: difference}
		default:
			results[name] = replicaAgrees
		}
	}
	return overall, results
}

// compare says how a server's records for a name differ from the survey's, or is "".
func compare(ctx context.Context, v *survey.Survey, server, qname string) (string, error) {
	responder := v.Responder()
	name, _ := responder.Find(v.Snapshot, qname)
	want := map[uint16][]string{}
	for _, found := range responder.Records(&name) {
		want[found.Header().Rrtype] = append(want[found.Header().Rrtype], dataOf(found))
	}
	for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypePTR, dns.TypeTXT} {
		if len(want[qtype]) == 0 && (qtype != dns.TypeA || len(want) > 0) {
			continue
		}
		reply, err := ask(ctx, server, qname, qtype)
		if err != nil {
			return "", err
		}
		var got []string
		for _, found := range reply.Answer {
			got = append(got, dataOf(found))
		}
		failed := reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError
		if failed || !sameRecords(got, want[qtype], mayGiveAPart(v, &name, want[qtype])) {
			return fmt.Sprintf(
				"for %s %s it says %s %.200s",
				dns.TypeToString[qtype],
				qname,
				dns.RcodeToString[reply.Rcode],
				strings.Join(got, ", "),
			), nil
		}
	}
	return "", nil
}

func dataOf(record dns.RR) string {
	return strings.TrimPrefix(record.String(), record.Header().String())
}

// mayGiveAPart reports whether a right reply can have only some of the records.
func mayGiveAPart(v *survey.Survey, name *answer.Name, records []string) bool {
	const alwaysFit = 500
	inTurn := name.Service != nil && !name.Service.Headless && len(v.Services[name.Key].Addrs()) == 0
	return v.Settings.MaxAnswers > 0 || (v.Settings.Locality && name.DependsOnClient()) || inTurn || len(records) > alwaysFit
}

func sameRecords(got, want []string, partWillDo bool) bool {
	slices.Sort(want)
	unwanted := slices.ContainsFunc(got, func(data string) bool {
		_, found := slices.BinarySearch(want, data)
		return !found
	})
	return !unwanted && (len(got) == len(want) || (partWillDo && len(got) > 0))
}
