package membership

import (
	"context"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/model"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
)

// Admission is the hub's side of joining, which `join` and `invite` share. Its Hub has the operator's access.
type Admission struct {
	install.Target
	HubConfig *rest.Config // the operator's

	// MayMoveHub says that nothing has named the hub's namespace, so a new hub gets one of its own.
	MayMoveHub bool

	ID        string
	SecretKey model.Key // in the member, as far as the operator has named it
	Way       WayFlags
	Life      time.Duration
	Ledger    bool
	// A repeated command keeps what was chosen earlier, unless the operator has given it again.
	LifeGiven, LedgerGiven bool

	member  *member
	account account.Account // as it should be
}

// isAgain reports whether the member has been admitted to this hub before.
func (a *Admission) isAgain() bool {
	stored := a.member.account
	return stored.UID != "" && (!stored.FromChart || stored.ClusterUID != "")
}

// wants reports whether the member should have one of its account's objects. Those for the ledger stay as they were chosen earlier.
func (a *Admission) wants(ctx context.Context, stored *plan.Objects, object *unstructured.Unstructured) bool {
	switch {
	case !account.IsForLedger(object):
		return true
	case a.isAgain() && !a.LedgerGiven:
		return stored.Exists(ctx, object)
	}
	return a.Ledger
}

func (a *Admission) planHub(ctx context.Context) ([]plan.Change, error) {
	planned := plan.Objects{Client: a.Hub, Whose: "the hub's "}
	planned.Create(ctx, plan.Namespace(a.Hub.Namespace))
	own, err := a.account.Objects()
	if err != nil {
		return nil, err
	}
	for _, object := range own {
		if a.wants(ctx, &planned, object) {
			planned.Ensure(ctx, object)
		} else {
			planned.Delete(ctx, object)
		}
	}
	// An older chart's policy would let its other accounts write this member's exports.
	for _, other := range a.member.accounts {
		if !other.FromChart || other.ID == a.ID || hub.CheckMemberID(other.ID) != nil {
			continue
		}
		theirs, err := other.Objects()
		if err != nil {
			return nil, err
		}
		for _, object := range theirs {
			if account.IsPolicy(object) {
				planned.Create(ctx, object)
			}
		}
	}
	return planned.Changes, planned.Err
}
