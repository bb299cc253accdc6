package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"
	"k8s.io/apimachinery/pkg/util/sets"
)

// question is a DNS query with the addresses, or the SRV targets, that its answer should have. If want is empty, it expects NXDOMAIN.
type question struct {
	check, name string
	qtype       uint16
	want        []string
}

func (v *Verifier) awaitAnswers(ctx context.Context, questions ...question) error {
	for _, q := range questions {
		_, err := v.await(ctx, q.check, func(ctx context.Context) (string, error) {
			reply, err := v.Server.Ask(ctx, q.name, q.qtype)
			if err != nil {
				return "", err
			}
			return q.judge(reply)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// judge accepts a reply that has only some of the wanted records, since max_answers may limit their number.
func (q question) judge(reply *dns.Msg) (string, error) {
	var got []string
	for _, record := range reply.Answer {
		got = append(got, dns.Field(record, dns.NumField(record)))
	}
	slices.Sort(got)
	says := strings.TrimSpace(dns.RcodeToString[reply.Rcode] + " " + strings.Join(got, " "))
	gone := len(q.want) == 0 && reply.Rcode == dns.RcodeNameError
	if sets.New(q.want...).HasAll(got...) && (len(got) > 0 || gone) {
		return says, nil
	}
	opt := reply.IsEdns0()
	if opt != nil && len(opt.Option) > 0 {
		says += fmt.Sprint(" ", opt.Option)
	}
	return "", fmt.Errorf("it says %s for %s, want %q; do the Corefile's filters admit this namespace and these labels?", says, q.name, q.want)
}
