package answer

import "strings"

// A pod first tries a name under its own namespace's search domain: NAME.svc.ZONE.NAMESPACE.svc.DOMAIN.
// That has more labels than any name of the cluster's own, so answering it takes nothing away.

// RelayDomain returns what a forwarder puts in place of the cluster's domain, to pass a first try on.
// As that is inside the zone, it needs no option, and a server that knows nothing of it says only that there is no such name.
func RelayDomain(zone string) string { return relayLabel + "." + zone }

const relayLabel = "shortcut"

// IsFirstTry reports whether the name was asked for with a pod's search domain after it.
func (n *Name) IsFirstTry() bool { return n.searchZone != "" }

// findFirstTry looks up the name that qname is a first try of, given its labels before the cluster's domain.
// It reports false if qname is none.
func (r *Responder) findFirstTry(name *Name, beforeDomain string) bool {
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

// findShortcut is for a name outside every zone.
func (r *Responder) findShortcut(name *Name) bool {
	beforeDomain, inside := strings.CutSuffix(name.qname, r.Shortcut)
	beforeDomain, dotted := strings.CutSuffix(beforeDomain, ".")
	return inside && dotted && r.findFirstTry(name, beforeDomain)
}
