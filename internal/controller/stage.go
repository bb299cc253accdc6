package controller

import (
	"cmp"
	"context"

	"github.com/clusterset/clusterset/internal/controller/export"
	"github.com/clusterset/clusterset/internal/hub/extended"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	mcsapi "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const (
	reasonImportFailed = "ImportFailed"
	reasonExtendFailed = "ExtendFailed"
)

// syncer is the exporter, the importer or the extender.
type syncer interface {
	Keys() []model.Key
	Sync(ctx context.Context, key model.Key) error
}

// stage adapts a syncer to reconcile.Reconciler. It counts the syncs, and reports each failure in the log and by an Event.
type stage struct {
	syncer
	controller   *Controller
	reporter     *reconcile.Reporter
	failedReason string
	reference    func(model.Key) corev1.ObjectReference
	syncs        *prometheus.CounterVec
}

func (c *Controller) newStage(name string, syncer syncer, failedReason string, reference func(model.Key) corev1.ObjectReference) *stage {
	return &stage{
		syncer:       syncer,
		controller:   c,
		reporter:     reconcile.NewReporter(c.events, c.Log, func(string) {}),
		failedReason: failedReason,
		reference:    reference,
		syncs:        c.metrics.syncsOf(name),
	}
}

func (c *Controller) exportStage() *stage {
	return c.newStage("export", c.exporter, export.ReasonFailed, func(key model.Key) corev1.ObjectReference {
		object := cmp.Or(c.local.Exports.Get(key), &kube.ServiceExport{})
		return kube.Reference(object.APIVersion, mcsapi.ServiceExportKindName, key, string(object.UID))
	})
}

func (c *Controller) importStage() *stage {
	return c.newStage("import", c.importer, reasonImportFailed, func(key model.Key) corev1.ObjectReference {
		object := cmp.Or(c.current.Imports.Get(key), &kube.ServiceImport{})
		return kube.Reference(object.APIVersion, mcsapi.ServiceImportKindName, key, string(object.UID))
	})
}

func (c *Controller) extendStage() *stage {
	return c.newStage("extend", c.extender, reasonExtendFailed, func(key model.Key) corev1.ObjectReference {
		return kube.Reference("v1", "Service", key, cmp.Or(c.local.Extended(key), &extended.Service{}).UID)
	})
}

func (s *stage) Blocked() error { return s.controller.Err() }

func (s *stage) Synced(key model.Key, err error) {
	switch {
	case err == nil:
		s.syncs.WithLabelValues(resultDone).Inc()
		s.reporter.Forget(key)
	case kube.Outdated(err):
		s.syncs.WithLabelValues(resultOutdated).Inc()
	default:
		s.syncs.WithLabelValues(resultFailed).Inc()
	}
	s.reporter.Report(s.reference(key), reconcile.Explain(err, s.failedReason, "the access that the controller needs"))
}

// Stalled has nothing to add: without its caches the controller cannot know which objects wait, and the log has said why.
func (*stage) Stalled(model.Key, error) {}

// BlockedChanged is called only for a problem with the Lease. All stages share the Lease, so only one of them logs it.
func (s *stage) BlockedChanged(blocked error) {
	if s.failedReason == export.ReasonFailed {
		s.controller.Log.Warningf("Not exporting or importing: %v", blocked)
	}
}
