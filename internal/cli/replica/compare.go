package replica

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/kube/run"

	"github.com/miekg/dns"
)

const (
	// confirmTimeout limits all the questions of one command together.
	confirmTimeout = 15 * time.Second
	// catchUpTime is how long a replica that differs gets to apply a recent change, before it is asked again.
	catchUpTime = 500 * time.Millisecond
)

// Result is what came of asking a replica.
type Result string

// A replica either agrees with the cluster's objects, differs from them, or gives no answer.
const (
	Agrees     Result = "agrees"
	Differs    Result = "differs"
	Unanswered Result = "unanswered"
)

// Confirmation compares a running replica's answers with those that the command has worked out from the cluster's objects.
type Confirmation struct {
	// Result is the worst result for any of the names.
	Result Result `json:"result"`
	Server string `json:"server,omitempty"`
	Detail string `json:"detail,omitempty"`

	// ByName has the result for each name that was asked.
	ByName map[string]Result `json:"-"`
}

func (c Confirmation) String() string {
	switch c.Result {
	case Agrees:
		return c.Server + " answers the same"
	case Differs:
		return fmt.Sprintf("%s differs: %s; read its log", c.Server, c.Detail)
	}
	return fmt.Sprintf("none answers, so this is only what the plugin would say: %s", c.Detail)
}

// Confirm asks the named server, or one of the plugin's pods, for each name in turn until confirmTimeout has passed.
func Confirm(ctx context.Context, s install.Target, v *survey.Survey, named string, names []string) Confirmation {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	server, err := Find(ctx, s, v.Installs.Serving(), named)
	if err != nil {
		return Confirmation{Result: Unanswered, Detail: err.Error() + "; --dns-server names one to ask"}
	}
	overall := Confirmation{Result: Agrees, Server: server.Name, ByName: map[string]Result{}}
	for _, name := range names {
		difference, err := compare(ctx, v, server, name)
		if difference != "" && overall.Result == Agrees && run.Sleep(ctx, catchUpTime) {
			difference, err = compare(ctx, v, server, name)
		}
		switch {
		case err != nil && len(overall.ByName) == 0:
			return Confirmation{Result: Unanswered, Server: server.Name, Detail: err.Error()}
		case err != nil:
			s.Warn("only %d of %d names were confirmed: %v", len(overall.ByName), len(names), err)
			return overall
		case difference != "":
			overall.ByName[name] = Differs
			overall.Result, overall.Detail = Differs, difference
		default:
			overall.ByName[name] = Agrees
		}
	}
	return overall
}

// compare describes how a server's records for a name differ from the survey's. It returns "" if they agree.
func compare(ctx context.Context, v *survey.Survey, server Server, qname string) (string, error) {
	responder := v.Responder()
	name, _ := responder.Find(v.Snapshot, qname)
	want := map[uint16][]string{}
	for _, found := range responder.Records(&name) {
		want[found.Header().Rrtype] = append(want[found.Header().Rrtype], DataOf(found))
	}
	for _, qtype := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV, dns.TypePTR, dns.TypeTXT} {
		if len(want[qtype]) == 0 && (qtype != dns.TypeA || len(want) > 0) {
			continue
		}
		reply, err := server.Ask(ctx, qname, qtype)
		if err != nil {
			return "", err
		}
		var got []string
		for _, found := range reply.Answer {
			got = append(got, DataOf(found))
		}
		failed := reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError
		if failed || !sameRecords(got, want[qtype], mayGiveAPart(v, &name, want[qtype])) {
			says := dns.RcodeToString[reply.Rcode]
			return fmt.Sprintf("for %s %s it says %s %.200s", dns.TypeToString[qtype], qname, says, strings.Join(got, ", ")), nil
		}
	}
	return "", nil
}

// mayGiveAPart reports whether a correct reply can have only some of the records, as with max_answers, locality or weights.
func mayGiveAPart(v *survey.Survey, name *answer.Name, records []string) bool {
	const alwaysFit = 500
	inTurn := name.Service != nil && !name.Service.Headless && len(v.Services[name.Key].Addrs()) == 0
	weighted := name.Service != nil && name.Service.IsWeighted()
	return v.Settings.MaxAnswers > 0 || (v.Settings.Locality && name.DependsOnClient()) || inTurn || weighted || len(records) > alwaysFit
}

func sameRecords(got, want []string, partWillDo bool) bool {
	slices.Sort(want)
	unwanted := slices.ContainsFunc(got, func(data string) bool {
		_, found := slices.BinarySearch(want, data)
		return !found
	})
	return !unwanted && (len(got) == len(want) || (partWillDo && len(got) > 0))
}
