package install

import (
	"testing"

	"github.com/clusterset/clusterset/internal/model"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestOnlyImagesThatAreKnownToLackThePluginAreStock(t *testing.T) {
	t.Parallel()
	for image, want := range map[string]bool{
		"registry.k8s.io/coredns/coredns:v1.12.1":       true,
		"registry.k8s.io/dns/k8s-dns-node-cache:1.26.4": true,
		"coredns/coredns@sha256:0123":                   true,
		"rancher/mirrored-coredns-coredns:1.12.3":       true,
		"registry.example/eks/coredns:v1.11.4":          true,
		"registry.example/platform/coredns:1.15.0":      false,
		"localhost/clusterset:0.1.0":                    false,
	} {
		var w Workload
		w.Pod.Spec.Containers = []corev1.Container{{Name: "sidecar", Image: "coredns/coredns:1"}, {Name: "coredns", Image: image}}
		if (w.ImageWithoutPlugin() == image) != want {
			t.Errorf("%s: stock is %t", image, !want)
		}
	}
}

func TestOnlyTheLastPartOfAnImagesNameSpeaksForThePlugin(t *testing.T) {
	t.Parallel()
	for image, want := range map[string]bool{
		"clusterset": true,
		"registry.example:5000/team/clusterset:0.2.0":       true,
		"registry.example/clusterset:0.2.0@sha256:0123":     true,
		"mirror.example.com/clusterset-prod/coredns":        false,
		"mirror.example.com/clusterset/coredns:v1.12.1":     false,
		"mirror.example.com/clusterset-prod-coredns:1":      false,
		"mirror.example.com/coredns:v1.12.1-clusterset":     false,
		"clusterset:5000/coredns:v1.12.1":                   false,
		"clusterset.example.com/coredns/coredns@sha256:012": false,
	} {
		var w Workload
		w.Pod.Spec.Containers = []corev1.Container{{Image: image}}
		if w.HasPlugin() != want {
			t.Errorf("%s: by its name, got %t", image, !want)
		}
		w.Asked = map[string]bool{image: !want}
		if w.HasPlugin() == want {
			t.Errorf("%s: its name counts for more than its pod's answer", image)
		}
	}
}

func TestACorefileIsFoundInAProjectedVolume(t *testing.T) {
	t.Parallel()
	w := Workload{}
	const spec = `{containers: [{args: [-conf, /dns/main], volumeMounts: [{name: all, mountPath: /dns}]}],
	  volumes: [{name: all, projected: {sources: [{secret: {name: keys}}, {configMap: {name: cache, items: [{key: base, path: main}]}}]}}]}`
	if err := yaml.Unmarshal([]byte(spec), &w.Pod.Spec); err != nil {
		t.Fatal(err)
	}
	if got := w.corefileCandidates(); len(got) == 0 || got[0] != (configMapKey{model.Key{Name: "cache"}, "base"}) {
		t.Errorf("got %v", got)
	}
}

func TestTheCorefileThatAFlagNamesComesFirst(t *testing.T) {
	t.Parallel()
	const volumes = "volumes: [{name: a, configMap: {name: first}}, {name: b, configMap: {name: second}}]"
	for container, want := range map[string]string{
		"args: [-conf, /b/main], volumeMounts: [{name: a, mountPath: /etc/coredns}, {name: b, mountPath: /b}]":           "second main",
		"args: [-conf=/a/out, -basecorefile, /b/in], volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}]": "second in",
		"args: [--conf=/dns/Corefile], volumeMounts: [{name: b, mountPath: /dns/Corefile, subPath: key}]":                "second key",
		"args: [-conf, /bb/main], volumeMounts: [{name: b, mountPath: /b}]":                                              "first Corefile",
		"args: [-conf]": "first Corefile",
	} {
		best := workloadOf(t, "{containers: [{"+container+"}], "+volumes+"}").corefileCandidates()[0]
		if got := best.configMap.Name + " " + best.key; got != want {
			t.Errorf("%s: got %s, want %s", container, got, want)
		}
	}
}

func TestTheVolumeForTheHub(t *testing.T) {
	t.Parallel()
	for volume, want := range map[string]hubVolume{
		"{name: hub, secret: {secretName: east}}":  {name: "east"},
		"{name: roots, secret: {secretName: hub}}": {},
		"{name: hub, projected: {sources: [{configMap: {name: east}}, {serviceAccountToken: {path: token, audience: fleet}}]}}": {"east", "fleet"},
	} {
		if got := hubVolumeOf(workloadOf(t, "{volumes: ["+volume+"]}")); got != want {
			t.Errorf("%s: got %v", volume, got)
		}
	}
}
