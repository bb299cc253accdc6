// Package answer finds a name in a snapshot and builds the reply. It does no I/O.
package answer

import (
	"net/netip"
	"strings"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/model"
)

// Responder holds the settings that apply to a reply rather than to a snapshot.
type Responder struct {
	Zones       Zones
	TTL         uint32
	MaxAnswers  int          // 0 for no cap
	NameServers []netip.Addr // the addresses of ns.dns.<zone>
	Clients     Locator      // nil without the locality option
	Shortcut    string       // the cluster's domain; "" without the shortcut option
}

// Kind is the sort of name that was asked for.
type Kind uint8

// The kinds.
const (
	KindOther        Kind = iota // the zone's own names, and names of no service
	KindClusterSetIP             // at or below a ClusterSetIP import
	KindHeadless                 // a headless import, or one of its ports
	KindEndpoint                 // one endpoint of a headless import
	KindReverse
)

// Kinds names the kinds, for metrics.
var Kinds = [...]string{"other", "clustersetip", "headless", "endpoint", "reverse"}

// role says which records a name has.
type role uint8

const (
	absent role = iota
	branch      // none: it exists for its descendants
	apex
	version
	nameServer
	serviceNode
	pointer
)

const (
	versionLabel     = "dns-version"
	nameServerLabels = "ns.dns"
)

// Name is the result of a lookup.
type Name struct {
	Zone    *Zone
	Key     model.Key      // as far as the name spells one out
	Service *cache.Service // nil if there is no such import
	Node    *cache.Node    // nil if the service has no such name

	snapshot *cache.Snapshot
	role     role
	qname    string // in lower case
	below    string // the labels before the service's own
	domain   string // <service>.<namespace>.svc.<zone>

	searchZone string // svc.<cluster domain>, for a first try
}

// Find looks qname up. It reports false for a name that is not the plugin's.
func (r *Responder) Find(snapshot *cache.Snapshot, qname string) (Name, bool) {
	qname = strings.ToLower(qname)
	zone, relative := r.Zones.match(qname)
	name := Name{Zone: zone, snapshot: snapshot, qname: qname}
	switch {
	case zone == nil:
		found := r.Shortcut != "" && r.findShortcut(&name)
		return name, found
	case strings.IndexByte(relative, '\\') >= 0:
		// No name of ours has a byte that needs escaping. From here on, every dot ends a label.
	case zone.Reverse:
		name.findReverse(relative)
	case strings.HasSuffix(relative, "."+relayLabel):
		r.findFirstTry(&name, strings.TrimSuffix(relative, "."+relayLabel))
	default:
		name.findForward(relative)
	}
	return name, true
}

func (n *Name) findForward(relative string) {
	switch relative {
	case "":
		n.role = apex
	case versionLabel:
		n.role = version
	case nameServerLabels:
		n.role = nameServer
	case "dns", "svc":
		n.role = branch
	}
	rest, isService := strings.CutSuffix(relative, ".svc")
	if !isService {
		return
	}
	rest, n.Key.Namespace = cutLastLabel(rest)
	if rest == "" {
		if n.snapshot.HasNamespace(n.Key.Namespace) {
			n.role = branch
		}
		return
	}
	n.below, n.Key.Name = cutLastLabel(rest)
	n.Service = n.snapshot.Service(n.Key)
	n.Node = n.Service.Node(n.below)
	if n.Node != nil {
		n.role, n.domain = serviceNode, n.qname[len(rest)-len(n.Key.Name):]
	}
}

func (n *Name) findReverse(relative string) {
	prefix, ok := reversePrefix(n.qname)
	if ok {
		for found := range n.snapshot.Pointers(prefix) {
			n.role = branch
			if prefix.IsSingleIP() {
				n.role, n.Key, n.Node = pointer, found.Service, found.Host
			}
			break
		}
	}
	if relative == "" && n.role != pointer {
		n.role = apex
	}
}

func cutLastLabel(name string) (rest, label string) {
	dot := strings.LastIndexByte(name, '.')
	return name[:max(dot, 0)], name[dot+1:]
}

// Below returns the labels before the service's own.
func (n *Name) Below() string { return n.below }

// Missing reports whether the name is known not to exist. Saved state cannot know that.
func (n *Name) Missing() bool { return n.role == absent && n.snapshot.Phase == model.Live }

// Shared reports whether the name is in a reverse zone and not one of our addresses, so that another plugin may know it.
func (n *Name) Shared() bool { return n.Zone.Reverse && n.role != pointer }

// Kind returns the sort of name that this is.
func (n *Name) Kind() Kind {
	switch {
	case n.Zone.Reverse:
		return KindReverse
	case n.Service == nil:
		return KindOther
	case !n.Service.Headless:
		return KindClusterSetIP
	case n.below == "" || n.below[0] == '_':
		return KindHeadless
	}
	return KindEndpoint
}
