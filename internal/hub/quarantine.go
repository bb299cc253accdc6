package hub

import (
	"context"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	corev1 "k8s.io/api/core/v1"
)

const (
	quarantinePrefix = "clusterset-quarantine."
	quarantineKey    = "quarantine"
	reclaimedKey     = "reclaimed"
)

// Quarantine is a member's `quarantine` setting. A freed address waits for the longest of them, since any member's clients may have it.
type Quarantine struct {
	Member   string
	Duration time.Duration
	// Reclaimed is the deadline of the latest recovery from a loss of the hub's data in which the member has put all of its
	// addresses back. It is zero if there has been none.
	Reclaimed time.Time

	// Damaged is true for a ConfigMap that cannot be read, or has a later format. Such a one must be left alone.
	Damaged bool
	UID     string
	// Version is the resourceVersion, or "" for a setting that has yet to be stored.
	Version string
}

// Quarantines returns the members' ConfigMaps that hold their quarantine settings.
func Quarantines(hub *kube.Client) kube.Collection {
	collection := Ledger(hub)
	collection.Labels += "," + marks.Member
	return collection
}

// QuarantineName returns the name of a member's ConfigMap.
func QuarantineName(member string) string { return quarantinePrefix + member }

// ReadQuarantine decodes a ConfigMap, or returns nil if it is of another kind.
func ReadQuarantine(object *corev1.ConfigMap) *Quarantine {
	member, isQuarantine := strings.CutPrefix(object.Name, quarantinePrefix)
	if !isQuarantine {
		return nil
	}
	quarantine := &Quarantine{Member: member, UID: string(object.UID), Version: object.ResourceVersion}
	duration, err := time.ParseDuration(object.Data[quarantineKey])
	quarantine.Damaged = err != nil || checkFormat(object) != nil
	if !quarantine.Damaged {
		quarantine.Duration = duration
		// The key is absent until the hub has lost data, and the time is then zero.
		quarantine.Reclaimed, _ = time.Parse(time.RFC3339, object.Data[reclaimedKey])
	}
	return quarantine
}

// Store writes the setting, provided that the hub's is still the one that was read.
func (q Quarantine) Store(ctx context.Context, hub *kube.Client) error {
	object := configMap(hub, QuarantineName(q.Member), quarantineKey, q.Duration.String())
	object.Labels[marks.Member] = marks.LabelValue(q.Member)
	object.ResourceVersion = q.Version
	if !q.Reclaimed.IsZero() {
		object.Data[reclaimedKey] = q.Reclaimed.UTC().Format(time.RFC3339Nano)
	}
	_, err := kube.Save(ctx, ConfigMaps(hub), object)
	return err
}
