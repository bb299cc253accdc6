package main

import (
	"context"
	"encoding/json"
	"os"
	"slices"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	"github.com/miekg/dns"
)

// floor answers with replies that were built beforehand, and so costs what CoreDNS itself does to send them.
type floor map[string]*dns.Msg

// setupFloor reads `floor FILE`. The file is a JSON list of packed replies.
func setupFloor(c *caddy.Controller) error {
	var name, path string
	if !c.Args(&name, &path) {
		return c.ArgErr()
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var packed [][]byte
	if err := json.Unmarshal(content, &packed); err != nil {
		return err
	}
	replies := floor{}
	for _, wire := range packed {
		reply := &dns.Msg{}
		if err := reply.Unpack(wire); err != nil {
			return err
		}
		isOPT := func(record dns.RR) bool { return record.Header().Rrtype == dns.TypeOPT }
		// The server appends an OPT record of its own.
		reply.Extra = slices.Clip(slices.DeleteFunc(reply.Extra, isOPT))
		replies[reply.Question[0].Name] = reply
	}
	dnsserver.GetConfig(c).AddPlugin(func(plugin.Handler) plugin.Handler { return replies })
	return nil
}

func (floor) Name() string { return "floor" }

func (f floor) ServeDNS(_ context.Context, w dns.ResponseWriter, r *dns.Msg) (int, error) {
	prebuilt := f[r.Question[0].Name]
	if prebuilt == nil {
		return dns.RcodeRefused, nil
	}
	reply := *prebuilt
	reply.Id = r.Id
	return dns.RcodeSuccess, w.WriteMsg(&reply)
}
