package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/source"

	"github.com/miekg/dns"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type explanation struct {
	Name    string                `json:"name"`
	Exists  bool                  `json:"exists"`
	Records []record              `json:"records"`
	Reason  string                `json:"reason,omitempty"` // a code for why it has no records
	Why     string                `json:"why,omitempty"`
	Warning string                `json:"warning,omitempty"` // its address may lead nowhere
	Fix     string                `json:"fix,omitempty"`
	Dropped []string              `json:"dropped,omitempty"`
	Path    []survey.Hop          `json:"path,omitempty"`   // from the exports to the import
	Vendor  string                `json:"vendor,omitempty"` // the cluster has imports of another API group
	Replica *replica.Confirmation `json:"replica,omitempty"`

	ours      bool   // a replica's answer for it can be compared
	namespace string // of the service that it names
}

type record struct {
	Type string `json:"type"`
	Data string `json:"data"`
}

type explainOptions struct {
	name, server string
}

func (o *explainOptions) AddFlags(flags *pflag.FlagSet) {
	addDNSServerFlag(flags, &o.server)
}

func (o *explainOptions) Validate(args []string) error {
	o.name = args[0]
	return nil
}

func (o *explainOptions) Run(ctx context.Context, s *session) error {
	v, err := survey.Take(ctx, s.Target)
	if err != nil {
		return err
	}
	qname := qualify(o.name, s.Cluster.Namespace, v.Zone())
	_, valid := dns.IsDomainName(qname)
	if !valid {
		return fmt.Errorf("%s is not a DNS name, a service or an address", model.Quote(o.name))
	}
	result := explain(v, qname)
	if result.Reason == string(answer.NoImport) {
		result.Vendor = source.VendorNotice(ctx, s.Cluster)
		result.noteMissingNamespace(ctx, s.Cluster)
	}
	if result.ours {
		confirmed := replica.Confirm(ctx, s.Target, v, o.server, []string{qname})
		result.Replica = &confirmed
	}
	err = output.Show(s.out, result, func() { result.print(s) })
	if err != nil || len(result.Records) > 0 {
		return err
	}
	return errReported
}

// qualify takes an address, SERVICE, NAMESPACE/SERVICE, SERVICE.NAMESPACE or a whole name.
func qualify(text, namespace, zone string) string {
	reverse, err := dns.ReverseAddr(text)
	if err == nil {
		return reverse
	}
	ownNamespace, service, found := strings.Cut(text, "/")
	if found {
		return service + "." + ownNamespace + ".svc." + zone
	}
	whole := strings.ToLower(dns.Fqdn(text))
	switch {
	case whole == strings.ToLower(text),
		dns.IsSubDomain(zone, whole),
		model.IsReverseZone(whole),
		strings.Contains(whole, ".svc.") && !strings.HasSuffix(whole, ".svc."):
		return whole
	case !strings.Contains(text, "."):
		return text + "." + namespace + ".svc." + zone
	}
	return strings.TrimSuffix(text, ".svc") + ".svc." + zone
}

func explain(v *survey.Survey, qname string) explanation {
	responder := v.Responder()
	result := explanation{Name: qname, Records: []record{}}
	name, ours := responder.Find(v.Snapshot, qname)
	if !ours {
		result.Reason = reasonOutside
		result.Why = "it is outside the plugin's zones (" + strings.Join(v.Settings.Zones, " ") + ")"
		result.Fix = "check the name, or add its zone to the chart's zones or the Corefile's clusterset line"
		if v.Installs.Serving() == nil {
			result.Why += ", if those are the default: no Corefile with the plugin was found"
			result.Fix = "check the name, or name the Corefile's ConfigMap with --corefile"
		}
		return result
	}
	result.Exists = !name.Missing()
	result.ours = !name.Shared()
	result.namespace = name.Key.Namespace
	for _, found := range responder.Records(&name) {
		result.Records = append(result.Records, record{dns.TypeToString[found.Header().Rrtype], replica.DataOf(found)})
	}
	if name.Service != nil {
		for _, drop := range name.Service.Dropped {
			result.Dropped = append(result.Dropped, drop.String())
		}
	}
	result.Path = v.Exports.Trace(name.Key, v.Services[name.Key])
	if len(result.Records) == 0 {
		result.Reason, result.Why, result.Fix = whyEmpty(v, &name)
	} else {
		result.Warning, result.Fix = v.Warning(v.Services[name.Key])
	}
	return result
}

// noteMissingNamespace needs no hub: whatever the other clusters export, nothing can be imported there.
func (e *explanation) noteMissingNamespace(ctx context.Context, cluster *kube.Client) {
	if e.Fix != fixExport {
		return
	}
	_, err := cluster.CoreV1().Namespaces().Get(ctx, e.namespace, metav1.GetOptions{})
	if kube.Gone(err) {
		e.Why += ", and this cluster lacks that namespace"
		e.Fix = "check the name; else create the namespace " + e.namespace + " here, and export the Service from its own cluster"
	}
}

func (e explanation) print(s *session) {
	if len(e.Records) > 0 {
		rows := [][]string{{"NAME", "TYPE", "DATA"}}
		for _, r := range e.Records {
			rows = append(rows, []string{e.Name, r.Type, r.Data})
		}
		s.out.Table(rows)
	} else {
		s.out.Say("%s has no records: %s.", e.Name, e.Why)
		s.out.Say("Reason: %s", e.Reason)
		s.out.Say("Fix: %s.", e.Fix)
	}
	if e.Vendor != "" {
		s.out.Say("Note: %s.", e.Vendor)
	}
	if e.Warning != "" {
		s.out.Say("Warning: %s.", e.Warning)
		s.out.Say("Fix: %s.", e.Fix)
	}
	for _, hop := range e.Path {
		s.out.Say("%s: %s", hop.Stage, hop.Detail)
	}
	for _, drop := range e.Dropped {
		s.out.Say("Dropped: %s.", drop)
	}
	if e.Replica != nil {
		s.out.Say("Replica: %s.", e.Replica)
	}
}
