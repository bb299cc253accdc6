package answer

import "strings"

// A pod's resolver first asks for a name with its namespace's search domain appended: NAME.svc.ZONE.NAMESPACE.svc.DOMAIN.
// We call that a search-path query. It has more labels than any of the cluster's own names, so answering it hides none of them.

// RelayDomain returns the domain that a forwarder puts in place of the cluster's when it passes a search-path query on.
// The result lies inside the zone, so the plugin needs no option for it, and a server that does not know it simply answers NXDOMAIN.
func RelayDomain(zone string) string { return relayLabel + "." + zone }

const relayLabel = "shortcut"

// IsSearchPathQuery reports whether the name was asked for with a pod's search domain after it.
func (n *Name) IsSearchPathQuery() bool { return n.searchZone != "" }

// findSearchPathQuery looks up the clusterset name inside a search-path query, given the query's labels before the cluster's domain.
// It reports false if they do not have that form.
func (r *Responder) findSearchPathQuery(name *Name, beforeDomain string) bool {
	rest, isService := strings.CutSuffix(beforeDomain, ".svc")
	wanted := rest[:strings.LastIndexByte(rest, '.')+1]
	zone, relative := r.Zones.match(wanted)
	if !isService || zone == nil || zone.Reverse || strings.IndexByte(rest, '\\') >= 0 {
		return false
	}
	if !strings.HasSuffix(relative, ".svc") || strings.Count(relative, ".") < 2 {
		return false
	}
	name.Zone = zone
	name.searchZone = name.qname[len(rest)+1:]
	name.qname = wanted
	name.findForward(relative)
	return true
}

// findShortcut looks up a name that lies outside every zone, and reports false unless it is a search-path query.
func (r *Responder) findShortcut(name *Name) bool {
	beforeDomain, inside := strings.CutSuffix(name.qname, r.Shortcut)
	beforeDomain, dotted := strings.CutSuffix(beforeDomain, ".")
	return inside && dotted && r.findSearchPathQuery(name, beforeDomain)
}
