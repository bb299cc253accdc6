package credential

import (
	"context"
	"errors"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const probeTimeout = 5 * time.Second

// Fault is why a member cannot use the hub, or "". It is the value of a metric's label.
type Fault string

// The faults.
const (
	Unreachable Fault = "unreachable"
	Expired     Fault = "expired"
	Revoked     Fault = "revoked"
	Denied      Fault = "denied"
	IDTaken     Fault = "id_taken"
)

// Faults lists them all.
var Faults = []Fault{Unreachable, Expired, Revoked, Denied, IDTaken}

// ErrIDTaken says that the hub knows another cluster by this one's ID.
var ErrIDTaken = errors.New("another cluster has this cluster's ID")

// FaultOf explains an error from the hub. The hub refuses an expired token and a revoked one alike, so the token has to tell.
func FaultOf(err error, token string) Fault {
	switch {
	case err == nil || errors.Is(err, kube.ErrNotSynced):
		return ""
	case errors.Is(err, ErrIDTaken):
		return IDTaken
	case apierrors.IsUnauthorized(err) && ClaimsOf(token).Expired():
		return Expired
	case apierrors.IsUnauthorized(err):
		return Revoked
	case apierrors.IsForbidden(err):
		return Denied
	}
	return Unreachable
}

// Explain says what the fault is, and what to do about it.
func (f Fault) Explain() (what, fix string) {
	switch f {
	case Expired:
		return "this cluster's credential for the hub has expired", "run `kubectl clusterset join` again, which issues a new one"
	case Revoked:
		return "this cluster's credential for the hub was revoked, or the hub was rebuilt",
			"run `kubectl clusterset join` again if it should be a member, and else `kubectl clusterset leave`"
	case Denied:
		return "the hub denies this cluster's account the access that a member needs", "run `kubectl clusterset join` again, which grants it"
	case IDTaken:
		return ErrIDTaken.Error() + " on the hub, so this one exports nothing",
			"give this cluster an ID of its own; if it was restored from the other's backup, it goes on by itself once that one has stopped; " +
				"if it was rebuilt and the other is gone for good, run `kubectl clusterset forget` and `join`"
	}
	return "the hub cannot be reached", "check the hub, and the network from this cluster's pods to it; imports stay as they are meanwhile"
}

// Probe returns an error unless the hub answers, and lets the client read its namespace.
func Probe(ctx context.Context, hub *kube.Client) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request := hub.CoreV1().RESTClient().Get().MaxRetries(0).Namespace(hub.Namespace).Resource("configmaps").Name(marks.HubPool)
	err := request.Do(ctx).Error()
	if kube.Gone(err) {
		return nil
	}
	return kube.Cause(err)
}
