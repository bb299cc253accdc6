package install

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func TestAnImportFindsItsVolume(t *testing.T) {
	t.Parallel()
	mounted := loaded(t, ClusterDNS, stockDNS)
	mounted.Workloads = []Workload{workloadOf(t, `{
	  containers: [{volumeMounts: [{name: a, mountPath: /etc/coredns}, {name: b, mountPath: /etc/coredns/extra/},
	    {name: b, mountPath: /etc/one, subPath: one}]}],
	  volumes: [{name: a, configMap: {name: coredns}}, {name: b, configMap: {name: extra}}]}`)}
	unseen := loaded(t, ClusterDNS, stockDNS)
	for _, test := range []struct {
		in           *Install
		folder, want string
	}{
		{mounted, "/etc/coredns/extra", "extra"},
		{mounted, "extra", "extra"},
		{mounted, ".", "coredns"},
		{mounted, "/etc/one", ""},
		{mounted, "/etc/coredns/custom", ""},
		{unseen, "/etc/coredns/custom", "coredns-custom"},
		{unseen, "/etc/coredns/extra", ""},
	} {
		if got := ptr.Deref(test.in.volumeAt(test.folder), corev1.ConfigMapVolumeSource{}).Name; got != test.want {
			t.Errorf("%s with %d workloads: got %q, want %q", test.folder, len(test.in.Workloads), got, test.want)
		}
	}
}

func TestOurLinesGoOnlyInAKeyThatTheImportWillLoad(t *testing.T) {
	t.Parallel()
	configMap := configMapOf("extra", "a.server", "", "b.override", "", "users", "")
	whole := &corev1.ConfigMapVolumeSource{}
	listed := &corev1.ConfigMapVolumeSource{Items: []corev1.KeyToPath{{Key: "users", Path: "users.server"}}}
	for _, test := range []struct {
		volume     *corev1.ConfigMapVolumeSource
		glob, want string
	}{
		{whole, "*.server", `[a.server] "clusterset.server" true`},
		{whole, "*.*", `[a.server b.override] "" true`},
		{whole, "?.server", `[a.server] "" true`},
		{whole, "users", `[users] "users" false`},
		{whole, "missing", `[] "" false`},
		{listed, "*.server", `[users] "" false`},
		{listed, "users.server", `[users] "users" false`},
	} {
		imported := matchImport(configMap, test.volume, test.glob)
		if got := fmt.Sprintf("%v %q %t", imported.Keys, imported.UsersKey, imported.KeysMayGo); got != test.want {
			t.Errorf("%s of %v: got %s, want %s", test.glob, test.volume.Items, got, test.want)
		}
	}
}

func TestWhichFileIsForUsers(t *testing.T) {
	t.Parallel()
	importOf := func(configMap *corev1.ConfigMap, glob string) Import {
		return matchImport(configMap, &corev1.ConfigMapVolumeSource{}, glob)
	}
	folder, file := importOf(configMapOf("folder"), "*.server"), importOf(configMapOf("file", "users", ""), "users")
	inBlock, immutable := folder, importOf(configMapOf("fixed"), "*.server")
	inBlock.InBlock = true
	immutable.ConfigMap.Immutable = new(true)
	for name, test := range map[string]struct {
		imports []Import
		want    string
	}{
		"one file":                  {[]Import{file}, "file/users"},
		"a folder before a file":    {[]Import{file, folder}, "folder/clusterset.server"},
		"the same folder twice":     {[]Import{folder, folder}, "folder/clusterset.server"},
		"an import into a block":    {[]Import{inBlock}, ""},
		"an immutable ConfigMap":    {[]Import{immutable, file}, "file/users"},
		"the Corefile's ConfigMap":  {[]Import{importOf(configMapOf("coredns"), "*.server")}, ""},
		"a file that has a snippet": {[]Import{importOf(configMapOf("file", "users", "(a) {\n errors\n}"), "users")}, ""},
	} {
		in := loaded(t, ClusterDNS, stockDNS)
		in.Imports = test.imports
		got := ""
		for _, source := range in.Sources() {
			if source.ForUsers {
				got += source.ConfigMap.Name + "/" + source.Key
			}
		}
		if got != test.want || in.BelongsToPlatform() != (test.want != "") {
			t.Errorf("%s: got %q, and the platform owns the Corefile: %t", name, got, in.BelongsToPlatform())
		}
	}
}
