// Package answer finds a name in a snapshot and builds the reply. It does no I/O and takes no lock.
//
// A name exists for every record type or for none, and a reply never exceeds the size that its client accepts.
// Saved state never proves that a name is absent, so a name that it lacks gets SERVFAIL and not NXDOMAIN.
package answer

import (
	"net/netip"
	"strings"

	"github.com/clusterset/clusterset/cache"
	"github.com/clusterset/clusterset/internal/model"
)

// Responder holds the settings that apply to a reply rather than to a snapshot.
type Responder struct {
	Zones Zones
	TTL   uint32
	// MaxAnswers caps the records in a reply, unless it is 0.
	MaxAnswers int
	// NameServers are the addresses of ns.dns.<zone>.
	NameServers []netip.Addr
	// Clients is nil unless the block has the locality option.
	Clients Locator
	// Shortcut is the cluster's domain if the block has the shortcut option, and otherwise "".
	Shortcut string
}

// Kind is the sort of name that was asked for.
type Kind uint8

// These are the kinds of name that the metrics tell apart.
const (
	// KindOther is one of the zone's own names, or a name that belongs to no service.
	KindOther Kind = iota
	// KindClusterSetIP is a name at or below a ClusterSetIP import.
	KindClusterSetIP
	// KindHeadless is the name of a headless import, or of one of its ports.
	KindHeadless
	// KindEndpoint is the name of one endpoint of a headless import.
	KindEndpoint
	KindReverse
)

// Kinds names the kinds, for metrics.
var Kinds = [...]string{"other", "clustersetip", "headless", "endpoint", "reverse"}

// role says which records a name has.
type role uint8

const (
	absent role = iota
	// A branch has no records, and exists only because names below it do.
	branch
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
	Zone *Zone
	// Key has the namespace and the service, as far as the name contains them.
	Key model.Key
	// Service is nil if there is no such import.
	Service *cache.Service
	// Node is nil if the service has no such name.
	Node *cache.Node

	snapshot *cache.Snapshot
	role     role
	// qname is the name that was looked up, in lower case.
	qname string
	// below has the labels to the left of the service's name.
	below string
	// domain is the service's own name, <service>.<namespace>.svc.<zone>.
	domain string

	// searchZone is svc.<cluster domain> for a search-path query, and otherwise "".
	searchZone string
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
		r.findSearchPathQuery(&name, strings.TrimSuffix(relative, "."+relayLabel))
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

// Below returns the labels to the left of the service's name.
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
