// Command coredns is stock CoreDNS with the clusterset plugin.
package main

import (
	"log"
	"slices"

	_ "github.com/clusterset/clusterset"
	"github.com/clusterset/clusterset/internal/model/version"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	_ "github.com/coredns/coredns/core/plugin"
	"github.com/coredns/coredns/coremain"
)

func main() {
	// The plugin goes directly before kubernetes, which would otherwise take the PTR queries for imported pods.
	at := slices.Index(dnsserver.Directives, "kubernetes")
	if err := dnsserver.SetDirectives(slices.Insert(slices.Clone(dnsserver.Directives), at, "clusterset")); err != nil {
		log.Fatal(err)
	}
	caddy.AppVersion += " clusterset-" + version.Number
	coremain.Run()
}
