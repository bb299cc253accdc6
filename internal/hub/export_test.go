package hub

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
)

var web = model.Key{Namespace: "demo", Name: "web"}

func TestVersion1ExportAndSlice(t *testing.T) {
	t.Parallel()
	storedExport, storedSlice := fixture[corev1.ConfigMap](t, "export.yaml"), fixture[corev1.ConfigMap](t, "slice.yaml")
	export, slice := ReadObject(storedExport), ReadObject(storedSlice)
	if export.Damage != nil || slice.Damage != nil || !export.Export.Lists(slice.ID) {
		t.Fatalf("got %+v and %+v", export, slice)
	}
	for stored, made := range map[*corev1.ConfigMap]*Object{
		storedExport: NewExport("east.prod", web, export.Export),
		storedSlice:  NewSlice("east.prod", web, "web-abcde", slice.Slice),
	} {
		written, err := made.ConfigMap(export.Stamp)
		if err != nil || !reflect.DeepEqual(written, stored) || !made.HasSameContent(ReadObject(stored)) {
			t.Errorf("it is written as %+v, %v", written, err)
		}
	}
}

func TestVersion1Member(t *testing.T) {
	t.Parallel()
	lease := fixture[coordinationv1.Lease](t, "member.yaml")
	inventory := ReadMember(lease).Inventory
	export := ReadObject(fixture[corev1.ConfigMap](t, "export.yaml"))
	for version, want := range map[string]bool{"411": false, "412": true, "1000": true} {
		export.Version = version
		if inventory.Matches(InventoryOf(slices.Values([]*Object{export}), 0)) != want {
			t.Errorf("with the export at version %s: want %t", version, want)
		}
	}
	if inventory.Matches(InventoryOf(slices.Values([]*Object{}), 0)) || inventory.Stamp != export.Stamp+1 ||
		inventory.Unsettled[0].Name != "db" {
		t.Errorf("got %+v", inventory)
	}
	lease.Annotations["clusterset.local/format"] = "2"
	later := ReadMember(lease)
	if !later.LaterFormat || later.Inventory != nil {
		t.Errorf("a Lease of a later format reads as %+v", later)
	}
}

func TestVersion1StatusAndDrainMark(t *testing.T) {
	t.Parallel()
	status := ReadMember(fixture[coordinationv1.Lease](t, "member.yaml")).Status
	if status.ClusterUID != "3f6c" || status.Timeout.Duration != DefaultTimeout || status.CredentialEnds.UTC().Day() != 26 ||
		status.Release != "0.1.0" || status.Departures["north"] != 9 {
		t.Errorf("got %+v", status)
	}
	lease := fixture[coordinationv1.Lease](t, "drain.yaml")
	mark := ReadDrainMark(lease)
	if mark.Drain != (Drain{Drained: true, Stamp: 7}) || status.Drains[mark.Scope] != mark.Drain {
		t.Errorf("got %+v", mark)
	}
	lease.Annotations["clusterset.local/format"] = "2"
	if ReadDrainMark(lease).Drain != (Drain{}) {
		t.Error("a mark of a later format is read")
	}
}

func TestWhatComesFromTheHubIsValidated(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ file, key, old, next, want string }{
		{"export", "format", "1", "2", "format"},
		{"export", "stamp", "1798", "99999999", "no stamp"},
		{"export", "service", "web", "db", "another service"},
		{"export", "export", `"number":80`, `"number":0`, "not one that a Service can have"},
		{"export", "export", `"tier"`, `"a b"`, "exportedLabels"},
		{"export", "export", `"true"`, `"` + strings.Repeat("x", 40<<10) + `"`, "past the limit"},
		{"slice", "service", "demo/", "", "names no service"},
		{"slice", "slice", "10.1.0.1", "169.254.169.1", "not a usable IPv4 address"},
		{"slice", "slice", "10.1.0.1", "fd00::1", "not a usable IPv4 address"},
		{"slice", "slice", "web-0", "web.0", "not a DNS label"},
		{"slice", "slice", "{", `{"endpoints":[` + strings.Repeat("{},", 300_000) + "{}],", "endpoints and ports, past the limit"},
		{"export", "export", "{", `{"service":{"ports":[` + strings.Repeat("null,", 30_000) + "{}]},", "endpoints and ports, past the limit"},
		{"slice", "slice", "{", "[", "invalid character"},
	} {
		stored := fixture[corev1.ConfigMap](t, test.file+".yaml")
		stored.Data[test.key] = strings.Replace(stored.Data[test.key], test.old, test.next, 1)
		object := ReadObject(stored)
		if object.Damage == nil || !strings.Contains(object.Damage.Error(), test.want) || object.LaterFormat != (test.key == "format") {
			t.Errorf("want %q, got %v", test.want, object.Damage)
		}
	}
	stored := fixture[corev1.ConfigMap](t, "export.yaml")
	stored.Data["export"] = strings.Replace(stored.Data["export"], "tier", "app.kubernetes.io/managed-by", 1)
	if ReadObject(stored).Export.Service.Labels != nil {
		t.Error("a mark of ownership gets through")
	}
}
