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
	// Reclaimed is the end of the latest hold-back for which the member has put all of its addresses back on the hub, or zero.
	Reclaimed time.Time

	Damaged bool // or of a later format; either way it must be left alone
	UID     string
	Version string // "" until it is stored
}

// Quarantines returns the members' ConfigMaps that hold that setting.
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
		quarantine.Reclaimed, _ = time.Parse(time.RFC3339, object.Data[reclaimedKey]) // most have none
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
