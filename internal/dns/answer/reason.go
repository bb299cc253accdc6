package answer

import (
	"github.com/clusterset/clusterset/cache"

	"github.com/miekg/dns"
)

// Reason says why a reply has no records, or why they may be old. It is the metadata value clusterset/reason.
type Reason string

// These are the reasons, which docs/failures.md explains.
const (
	NoImport         Reason = "no_import"
	NoReadyEndpoints Reason = "no_ready_endpoints"
	NoLocalEndpoints Reason = "no_local_endpoints"
	NoAddress        Reason = "waiting_for_address"
	NoPort           Reason = "no_such_port"
	SavedState       Reason = "saved_state"
	NotSaved         Reason = "not_in_saved_state"
	NotSynced        Reason = "not_synced"
	CRDMissing       Reason = "crd_missing"
	AccessDenied     Reason = "access_denied"
)

// extendedErrors has no entry for NoImport: a filtered-out import must look the same as an absent one,
// and most absent names are search-list noise.
var extendedErrors = map[Reason]dns.EDNS0_EDE{
	NoReadyEndpoints: {InfoCode: dns.ExtendedErrorCodeOther, ExtraText: "no ready endpoints"},
	NoLocalEndpoints: {InfoCode: dns.ExtendedErrorCodeOther, ExtraText: "no ready endpoints on the client's node"},
	NoAddress:        {InfoCode: dns.ExtendedErrorCodeOther, ExtraText: "waiting for an address"},
	NoPort:           {InfoCode: dns.ExtendedErrorCodeOther, ExtraText: "no such port"},
	SavedState:       {InfoCode: dns.ExtendedErrorCodeStaleAnswer, ExtraText: "served from saved state"},
	NotSaved:         {InfoCode: dns.ExtendedErrorCodeNotReady, ExtraText: "not synced, and not in saved state"},
	NotSynced:        {InfoCode: dns.ExtendedErrorCodeNotReady, ExtraText: "not synced"},
	CRDMissing:       {InfoCode: dns.ExtendedErrorCodeNotReady, ExtraText: "not synced: ServiceImport CRD missing"},
	AccessDenied:     {InfoCode: dns.ExtendedErrorCodeNotReady, ExtraText: "not synced: access denied"},
}

// option returns an OPT record with the reason as an Extended DNS Error. It returns nil if the reason has none, or the request lacks EDNS.
func (r Reason) option(request *dns.Msg) *dns.OPT {
	if r == "" || r == NoImport {
		return nil
	}
	asked := request.IsEdns0()
	if asked == nil {
		return nil
	}
	extended := extendedErrors[r]
	opt := &dns.OPT{Hdr: dns.RR_Header{Name: ".", Rrtype: dns.TypeOPT}, Option: []dns.EDNS0{&extended}}
	opt.SetUDPSize(asked.UDPSize())
	opt.SetDo(asked.Do())
	return opt
}

// WhyEmpty explains a reply without records, where there is more to say than that the name has none of that type.
func (n *Name) WhyEmpty(qtype uint16) Reason {
	switch {
	case n.Zone.Reverse || n.Key.Name == "":
		return ""
	case n.Service == nil || n.Service.State == cache.Unusable:
		return NoImport
	case n.Service.State == cache.NoneReady, n.below == "" && n.Service.LacksEndpoints():
		return NoReadyEndpoints
	case n.Service.State == cache.Unassigned:
		return NoAddress
	case n.below == "" && qtype == dns.TypeSRV, n.Node == nil && n.below[0] == '_':
		return NoPort
	}
	return ""
}
