// Package explain builds the result of `explain`: a name's records and where its traffic goes, or the reason that it has none.
//
// The records come from the plugin's own lookup on a survey's snapshot. Only [Explanation.AskCluster] makes requests.
// A name without records always gets a reason, a sentence and a fix. The reasons and the JSON fields are documented output.
package explain

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"
	"github.com/clusterset/clusterset/internal/traffic"

	"github.com/miekg/dns"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Explanation is the result of `explain`.
type Explanation struct {
	Name    string   `json:"name"`
	Exists  bool     `json:"exists"`
	Records []Record `json:"records"`
	// Reason is a code for why the name has no records, and Why says the same in words.
	Reason string `json:"reason,omitempty"`
	Why    string `json:"why,omitempty"`
	// Stale is true if the controller that looks after the service is down.
	Stale bool `json:"stale,omitempty"`
	// Warning says why the name's address may lead nowhere, or to the wrong endpoints.
	Warning string   `json:"warning,omitempty"`
	Fix     string   `json:"fix,omitempty"`
	Dropped []string `json:"dropped,omitempty"`
	// Path follows the service from its exports to its import.
	Path     []Hop             `json:"path,omitempty"`
	Clusters []traffic.Verdict `json:"clusters,omitempty"`
	// Vendor tells of imports in a cloud vendor's API group, which the plugin does not read.
	Vendor string `json:"vendor,omitempty"`
	// Unseen lists what the user may not read.
	Unseen  []string              `json:"unseen,omitempty"`
	Replica *replica.Confirmation `json:"replica,omitempty"`

	// isPluginsOwn is false for a name that the plugin passes on to the next one, since a replica's answer cannot then be predicted.
	isPluginsOwn bool
	namespace    string
}

// Record is one DNS record of the name.
type Record struct {
	Type string `json:"type"`
	Data string `json:"data"`
}

// Name explains a whole DNS name from the survey alone.
func Name(v *survey.Survey, qname string) Explanation {
	responder := v.Responder()
	e := Explanation{Name: qname, Records: []Record{}, Unseen: v.Unseen()}
	name, inZones := responder.Find(v.Snapshot, qname)
	if key, isExtended := extendedNamed(v, qname); isExtended && !inZones {
		e.addExtended(v, key)
		return e
	}
	if !inZones {
		e.Reason = reasonOutside
		e.Why, e.Fix = whyOutside(v, qname)
		return e
	}
	e.Exists = !name.Missing()
	e.isPluginsOwn = !name.Shared()
	e.namespace = name.Key.Namespace
	for _, found := range responder.Records(&name) {
		e.Records = append(e.Records, Record{dns.TypeToString[found.Header().Rrtype], replica.DataOf(found)})
	}
	if len(e.Records) == 0 {
		e.Reason, e.Why, e.Fix = whyEmpty(v, &name)
	}
	if name.Service != nil {
		for _, drop := range name.Service.Dropped {
			e.Dropped = append(e.Dropped, drop.String())
		}
	}
	if domain := v.Installs.DomainTakenBy(name.Zone.Name); domain != "" {
		e.Warning = "the plugin's zone " + name.Zone.Name + " takes names from the cluster's own domain, " + domain
		e.Fix = "follow `kubectl clusterset diagnose`"
	}
	e.addService(v, name.Key)
	return e
}

// addService adds what is known of the service that the name belongs to, which may have no import.
func (e *Explanation) addService(v *survey.Survey, key model.Key) {
	if v.Exports.Exports[key] != nil {
		e.warn(judge.Note(v.Exports.StatusOf(key).Ignored, ""))
	}
	stale := judge.Stale(v, key)
	e.Stale = stale.Found()
	e.Path = exportHops(v, key)
	if v.Extended[key] != nil {
		e.Path = append(e.Path, serviceHop(v.Extended[key], judge.Extended(v, key)))
	}
	e.addClusters(v, key)
	service := v.Services[key]
	if service.Import == nil {
		return
	}
	e.warn(stale, judge.OwnPodsUnused(v, key), judge.Withheld(v, key), judge.NotOurs(v, service))
	e.warn(judge.AwaitsPromotion(v, service), judge.Checks(v, service))
	if len(e.Records) > 0 {
		_, unserved := judge.Routing(v, service)
		e.warn(unserved, judge.Unweighted(v, service))
	}
	e.warn(judge.CutOff(v, service))
}

// addClusters gives the verdict on each source cluster, and then on each cluster whose export is ignored here.
func (e *Explanation) addClusters(v *survey.Survey, key model.Key) {
	var sources []traffic.Verdict
	if v.Services[key].Import != nil {
		sources = judge.Verdicts(v, v.Services[key])
	}
	stillImported := func(ignored traffic.Verdict) bool {
		return slices.ContainsFunc(sources, func(source traffic.Verdict) bool { return source.Cluster == ignored.Cluster })
	}
	e.Clusters = slices.Concat(sources, slices.DeleteFunc(v.Exports.Ignored(key), stillImported))
	if len(e.Clusters) > 0 {
		e.Path = append(e.Path, membersHop(e.Clusters))
		e.Path = slices.Concat(e.Path, probesHop(v, sources), drainHops(v, key, sources), choiceHop(v, key, sources))
	}
}

func (e *Explanation) warn(findings ...judge.Finding) {
	for _, finding := range findings {
		e.Warning = joinSentences(e.Warning, finding.Message)
		e.Fix = joinSentences(e.Fix, finding.Fix)
	}
}

func joinSentences(text, more string) string {
	if text == "" || strings.Contains(text, more) {
		return cmp.Or(text, more)
	}
	return text + "; also, " + more
}

// AskCluster adds what takes further requests: a replica's answer, and what else the cluster says of a missing import.
func (e *Explanation) AskCluster(ctx context.Context, s install.Target, v *survey.Survey, server string) {
	if e.isPluginsOwn {
		e.Replica = new(replica.Confirm(ctx, s, v, server, []string{e.Name}))
	}
	if e.Reason == string(answer.NoImport) {
		e.Vendor = source.VendorNotice(ctx, s.Cluster)
	}
	if e.Fix != fixExport {
		return
	}
	namespace, err := s.Cluster.CoreV1().Namespaces().Get(ctx, e.namespace, metav1.GetOptions{})
	if accepted, _ := marks.AcceptFromOf(namespace); accepted != model.AcceptUnset && accepted != model.AcceptAll && v.Exports.OnHub == nil {
		e.Why += ", and the namespace's " + marks.AcceptFrom + " lets in only the exports of " + model.Quote(strings.Join(accepted.IDs(), ","))
	}
	// Nothing can be imported into a namespace that does not exist, whatever the other clusters export.
	if kube.Gone(err) {
		e.Why += ", and this cluster lacks that namespace"
		e.Fix = "check the name; else create the namespace " + e.namespace + " here, and export the Service from its own cluster"
	}
}
