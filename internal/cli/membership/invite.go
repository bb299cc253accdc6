package membership

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// Invite is the hub's side of joining. Its Hub has an administrator's access. Call Read before any other method.
type Invite struct {
	install.Target
	// HubConfig is the operator's own configuration for the hub, from which the invitation takes its address and CA.
	HubConfig *rest.Config
	// MayMoveHub is true if nothing has named the hub's namespace, so that a new hub can get one of its own.
	MayMoveHub bool

	ID string
	// SecretKey names the invitation's Secret in the member. For Join, either part may be empty.
	SecretKey model.Key
	Way       WayFlags
	// Replace lets a rebuilt cluster take the ID over from the one that had it.
	Replace bool

	// These three are zero unless the operator has given them, since a repeated command keeps what was chosen earlier.
	Life   time.Duration
	Ledger *bool
	Users  *[]string

	// Invitation is set by Plan, and gets its token when the changes are made. For a federated member it never gets one.
	Invitation credential.Credential

	member *member
	// account is the account as it should be, and member.account is the one that the hub has.
	account account.Account
}

// Read finds the hub's namespace, and reads what the hub has of the member.
func (i *Invite) Read(ctx context.Context) (err error) {
	if err := i.chooseNamespace(ctx); err != nil {
		return err
	}
	i.member, err = readMember(ctx, i.Hub, i.ID)
	if err != nil {
		return err
	}
	i.account = i.member.account
	// An empty UID leaves the stored one alone, and keeps it out of the objects that are printed for Git.
	i.account.ClusterUID = ""
	i.account.Users = ptr.Deref(i.Users, i.account.Users)
	return i.checkUsers(ctx)
}

// IsFederated reports whether the member's pods use tokens from their own cluster, and so need no invitation.
func (i *Invite) IsFederated() bool { return len(i.account.Users) > 0 }

// checkUsers refuses a federated identity that is also the operator or another member, since the policy confines it throughout the hub.
func (i *Invite) checkUsers(ctx context.Context) error {
	if !i.IsFederated() {
		return nil
	}
	review, err := i.Hub.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	for _, user := range i.account.Users {
		if user == review.Status.UserInfo.Username {
			return fmt.Errorf(
				"--user %s is you, and would be confined to a member's objects: name the identity of the member's pods",
				model.Quote(user),
			)
		}
		if strings.HasPrefix(user, "system:") {
			i.Warn("%s may also be one of the hub's own accounts, which would then be confined: give the member's issuer a username prefix", user)
		}
		for _, other := range i.member.accounts {
			if other.ID != i.ID && slices.Contains(other.Users, user) {
				return fmt.Errorf("--user %s is the member %s: give each member's issuer a username prefix of its own", model.Quote(user), other.ID)
			}
		}
	}
	return nil
}

// Objects returns the member's objects on the hub, for an operator who applies them from Git.
func (i *Invite) Objects(ctx context.Context) ([]*unstructured.Unstructured, error) {
	all, err := i.account.Objects()
	if err != nil {
		return nil, err
	}
	stored := plan.Objects{Client: i.Hub}
	all = slices.DeleteFunc(all, func(object *unstructured.Unstructured) bool { return !i.wants(ctx, &stored, object) })
	namespace := plan.Namespace(i.Hub.Namespace)
	if stored.Get(ctx, namespace) != nil {
		return all, stored.Err
	}
	// The namespace will hold the other members too, so removing this member's file must not delete it.
	namespace.SetAnnotations(map[string]string{
		"argocd.argoproj.io/sync-options":   "Prune=false,Delete=false",
		"kustomize.toolkit.fluxcd.io/prune": "disabled",
	})
	return slices.Insert(all, 0, namespace), stored.Err
}

// wants reports whether the member should have one of its account's objects. Only the access to the ledger is optional.
func (i *Invite) wants(ctx context.Context, stored *plan.Objects, object *unstructured.Unstructured) bool {
	switch {
	case !account.IsForLedger(object):
		return true
	case i.Ledger != nil:
		return *i.Ledger
	}
	return !i.member.account.Admitted || stored.Get(ctx, object) != nil
}

// Plan returns the changes on the hub. The last of them issues the invitation, unless the member is federated.
func (i *Invite) Plan(ctx context.Context) ([]plan.Change, error) {
	changes, accountErr := i.planAccount(ctx)
	replacement, replacementErr := i.planReplacement()
	if err := cmp.Or(accountErr, replacementErr, i.draftInvitation(credential.Credential{})); err != nil {
		return nil, err
	}
	warnIfLoopback(i.Target, i.Invitation.Way)
	changes = append(changes, replacement...)
	if !i.IsFederated() {
		changes = append(changes, i.planToken())
	}
	return changes, nil
}

// planAccount makes or corrects the account. A federated identity that is removed loses its access before the policy releases it.
func (i *Invite) planAccount(ctx context.Context) ([]plan.Change, error) {
	if !i.IsFederated() {
		i.account = i.account.Distinct()
	}
	i.account.Leaving = slices.DeleteFunc(slices.Clone(i.member.account.Users), func(user string) bool {
		return slices.Contains(i.account.Users, user)
	})
	changes, err := i.planObjects(ctx)
	if err != nil {
		return nil, err
	}
	if len(i.account.Leaving) > 0 {
		object := "the hub's policy, to stop confining " + strings.Join(i.account.Leaving, " and ") + " once that has no access"
		changes = append(changes, plan.Change{Action: "update", Object: object, Apply: i.releaseLeaving})
		i.account.Leaving = nil
	}
	if len(i.member.account.Users) > 0 && !i.IsFederated() {
		changes = append(changes, i.unannotate(marks.Users, "its federated identities"))
	}
	return changes, nil
}

func (i *Invite) planObjects(ctx context.Context) ([]plan.Change, error) {
	objects, err := i.account.Objects()
	planned := plan.Objects{Client: i.Hub, Whose: "the hub's ", Err: err}
	planned.Create(ctx, plan.Namespace(i.Hub.Namespace))
	for _, object := range objects {
		if i.wants(ctx, &planned, object) {
			planned.Ensure(ctx, object)
		} else {
			planned.Delete(ctx, object)
		}
	}
	return planned.Changes, planned.Err
}

func (i *Invite) releaseLeaving(ctx context.Context) error {
	changes, err := i.planObjects(ctx)
	for _, change := range changes {
		if err == nil {
			err = change.Apply(ctx)
		}
	}
	return err
}

// planReplacement makes the hub forget which cluster had the ID. It keeps the account, which Git may own, and the exports,
// which the new cluster replaces one by one.
func (i *Invite) planReplacement() (changes []plan.Change, err error) {
	lease := cmp.Or(i.member.state.Members[i.ID], &hub.MemberLease{})
	status := i.member.state.HealthOf(i.ID)
	switch {
	case lease.ClusterUID == "" && i.member.account.ClusterUID == "":
		return nil, nil
	case !i.Replace:
		i.Warn(
			"%s is a member already, and whoever has this gets all its access: give it to that same cluster, or pass --replace for a rebuilt one",
			i.ID,
		)
		return nil, nil
	case lease.ClusterUID != "" && !status.Silent && !status.Elsewhere:
		return nil, fmt.Errorf("the cluster that has the ID %s is live: stop its controller, and wait until `members` shows it as silent", i.ID)
	}
	if i.member.account.ClusterUID != "" {
		changes = append(changes, i.unannotate(marks.ClusterUID, "the cluster that had the ID"))
	}
	if lease.ClusterUID != "" {
		changes = append(changes, plan.Change{
			Action: "update",
			Object: "the hub's Lease " + hub.MemberName(i.ID) + ", to forget the cluster that had the ID",
			Apply:  func(ctx context.Context) error { return lease.Disown(ctx, i.Hub) },
		})
	}
	return changes, nil
}

func (i *Invite) unannotate(key, what string) plan.Change {
	patch := kube.MetadataPatch{Annotations: map[string]*string{key: nil}}.Encode()
	return plan.Change{
		Action: "update",
		Object: fmt.Sprintf("the hub's ServiceAccount %s, to forget %s", i.account.Key, what),
		Apply: func(ctx context.Context) error {
			_, err := i.Hub.CoreV1().ServiceAccounts(i.Hub.Namespace).Patch(ctx, i.account.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		},
	}
}

// draftInvitation fills in all of the invitation but its token. It keeps the options of the member's present credential, if that is known.
func (i *Invite) draftInvitation(present credential.Credential) error {
	way, err := i.podsWay(present)
	i.Invitation = credential.Credential{Way: way, Namespace: i.Hub.Namespace, Origin: credential.Origin{
		Secret:         i.SecretKey,
		ClusterID:      i.ID,
		OperatorServer: i.HubConfig.Host,
		Kind:           credential.Invitation,
		Life:           metav1.Duration{Duration: cmp.Or(i.Life, present.Life.Duration, account.LongestLife)},
	}}
	return err
}

// planToken returns the change that gives the invitation its token. The token is bound to a new Secret on the hub,
// so replacing that Secret ends any earlier invitation.
func (i *Invite) planToken() plan.Change {
	name := i.account.InvitationName()
	object := fmt.Sprintf("the hub's Secret %s/%s, for a new invitation that ends any earlier one", i.Hub.Namespace, name)
	return plan.Change{Action: "create", Object: object, Apply: func(ctx context.Context) error {
		secrets := i.Hub.CoreV1().Secrets(i.Hub.Namespace)
		if err := kube.IgnoreGone(secrets.Delete(ctx, name, metav1.DeleteOptions{})); err != nil {
			return err
		}
		anchor := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{marks.Joined: i.ID}}}
		anchor, err := secrets.Create(ctx, anchor, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		// The hub may shorten the member's tokens, and only asking for one shows that. This one is thrown away.
		trial, err := credential.Mint(ctx, i.Hub, i.account.Key, i.Invitation.Life.Duration, anchor)
		if err != nil {
			return err
		}
		warnIfShortened(i.Target, trial, i.Invitation.Life.Duration)
		i.Invitation.Token, err = credential.Mint(ctx, i.Hub, i.account.Key, credential.InvitationLife, anchor)
		if err != nil {
			return err
		}
		return tryCredential(ctx, i.Target, i.Invitation)
	}}
}
