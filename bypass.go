package clusterset

import (
	"reflect"

	"github.com/miekg/dns"
)

const (
	pluginChain = "github.com/coredns/coredns/plugin"
	cachePlugin = pluginChain + "/cache"
)

// CacheBypassZones keeps the cache plugin from raising TTLs, holding old answers, and giving one client another's.
func (h *handler) CacheBypassZones() []string { return h.responder.Zones.Forward() }

// willBeCached reports whether the cache plugin sees the reply all the same. It does when another plugin
// follows a CNAME into our zone, as kubernetes does for an ExternalName, and the answer is kept under the first name.
//
// CoreDNS does not mark such a query. But each plugin wraps the writer that it was given, in a field named ResponseWriter.
func willBeCached(w dns.ResponseWriter) bool {
	writer := reflect.ValueOf(w)
	for {
		for writer.Kind() == reflect.Interface || writer.Kind() == reflect.Pointer {
			writer = writer.Elem()
		}
		if writer.Kind() != reflect.Struct {
			return false
		}
		if writer.Type().PkgPath() == cachePlugin {
			return true
		}
		writer = writer.FieldByName("ResponseWriter")
	}
}

// pastCache does for one reply what CacheBypassZones does for a zone, unless a plugin between the cache and ours must see the reply.
func pastCache(w dns.ResponseWriter) dns.ResponseWriter {
	inner, owner := unwrap(w)
	for owner == pluginChain { // its writers only note whose turn it is
		inner, owner = unwrap(inner)
	}
	if owner != cachePlugin {
		return w
	}
	return inner
}

// unwrap returns the writer inside another, and the package that has wrapped it. A writer that only refreshes the cache has none.
func unwrap(w dns.ResponseWriter) (inner dns.ResponseWriter, owner string) {
	writer := reflect.Indirect(reflect.ValueOf(w))
	if writer.Kind() != reflect.Struct {
		return nil, ""
	}
	field := writer.FieldByName("ResponseWriter")
	if field.Kind() != reflect.Interface || field.IsNil() {
		return nil, ""
	}
	inner, _ = reflect.TypeAssert[dns.ResponseWriter](field)
	return inner, writer.Type().PkgPath()
}
