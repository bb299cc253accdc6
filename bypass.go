package clusterset

import (
	"reflect"

	"github.com/miekg/dns"
)

const (
	pluginChain = "github.com/coredns/coredns/plugin"
	cachePlugin = pluginChain + "/cache"
)

// CacheBypassZones tells the cache plugin to leave our zones alone.
// Otherwise it would raise TTLs, keep old answers, and give one client an answer that was meant for another.
func (h *handler) CacheBypassZones() []string { return h.responder.Zones.Forward() }

// willBeCached reports whether the cache plugin will store this reply in spite of CacheBypassZones. That happens when another plugin
// follows a CNAME into our zone, as kubernetes does for an ExternalName, because the answer is then cached under the first name.
//
// CoreDNS does not mark such a query.
// We detect it from the chain of writers, as each plugin keeps the writer that it wraps in a field named ResponseWriter.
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

// pastCache returns the writer behind the cache plugin's, so that one reply is not cached.
// It returns w unchanged if another plugin stands between the cache and us, because that plugin must see the reply.
func pastCache(w dns.ResponseWriter) dns.ResponseWriter {
	inner, pkgPath := unwrap(w)
	// The writers of CoreDNS's plugin package only record which plugin is running, so they can be skipped.
	for pkgPath == pluginChain {
		inner, pkgPath = unwrap(inner)
	}
	if pkgPath != cachePlugin {
		return w
	}
	return inner
}

// unwrap returns the writer that w wraps, and the path of the package that defines w.
// Both are zero if w wraps nothing, as when the cache plugin is only refreshing an entry.
func unwrap(w dns.ResponseWriter) (inner dns.ResponseWriter, pkgPath string) {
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
