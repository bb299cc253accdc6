package credential

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	// readEvery is how often the mounted file is read.
	readEvery    = time.Second
	tradeEvery   = 5 * time.Second
	checkEvery   = time.Minute
	checkTimeout = 20 * time.Second
	// A token is renewed after 1/renewalsPerLife of its life. The rest is how long an outage of the hub it survives.
	renewalsPerLife = 10
	// Overdue is the fraction of a token's life that is left once it has missed several renewals.
	Overdue = 0.6
)

// Member is the cluster that a credential is for.
type Member struct {
	ID      string
	Cluster *kube.Client
	Log     logs.Logger
}

// Following is kube.Following for a member's hub, which also keeps the credential good: it trades an invitation, renews the
// token and follows the hub's CA. It does none of that for a kubeconfig made by hand. Every replica may run it.
func (m Member) Following(ctx context.Context, hub *kube.Client, work func(context.Context, *kube.Client)) {
	k := &keeper{Member: m, target: hub.Target()}
	hub, err := k.connect(ctx, hub)
	if err == nil {
		run.Together(ctx, k.run, func(ctx context.Context) { kube.Following(ctx, hub, m.Log, work) })
	}
}

// keeper looks after one process's credential. It reads the Secrets from the API server, since a kubelet updates the mounted file only a
// minute or two after they change.
type keeper struct {
	Member
	target kube.Target
	own    ownSecret

	// settled is the Digest of an invitation that has been spent, or that the hub will never accept.
	settled string
	// token is the one that was last read from the Secret, and seen is when it was first read.
	token string
	seen  time.Time
}

// connect returns a client that uses the token in the member's own Secret, if there is one. It waits until that Secret has been read,
// so that the hub is never sent a spent invitation. It fails only if ctx ends.
func (k *keeper) connect(ctx context.Context, hub *kube.Client) (amended *kube.Client, err error) {
	trouble := k.Log.Trouble("Waiting to read this cluster's credential for the hub")
	err = wait.PollUntilContextCancel(ctx, readEvery, true, func(ctx context.Context) (bool, error) {
		var readErr error
		if mounted := k.readFile(); mounted.Kind != Renewable {
			_, readErr = k.readOwn(ctx, mounted)
		}
		amended, err = hub.Amended(k.amend)
		if err != nil {
			trouble(kube.Cause(cmp.Or(readErr, err)))
		}
		return err == nil, nil
	})
	return amended, err
}

// run checks the credential when a check is due, and as soon as the mounted file names another invitation or another hub.
func (k *keeper) run(ctx context.Context) {
	trouble := k.Log.Trouble("Cannot renew this cluster's credential for the hub")
	var checked string
	var due time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		mounted := k.readFile()
		if mounted.Server == "" || (mounted.Digest() == checked && time.Now().Before(due)) {
			return
		}
		if mounted.IsRenewedInPlace() {
			// The token must outlast an invitation that replaces it and turns out to be of no use.
			k.own.set(mounted.AsOwn(k.ownKey(mounted)))
		}
		isFirstCheck := mounted.Digest() != checked
		checked = mounted.Digest()
		err := k.check(ctx, mounted)
		if err == nil || (ctx.Err() == nil && k.isWorthLogging(err, mounted, isFirstCheck)) {
			trouble(kube.Cause(err))
		}
		due = time.Now().Add(checkEvery)
		if k.isPending(mounted) {
			due = time.Now().Add(tradeEvery)
		}
	}, readEvery)
}

// isWorthLogging is false until a failure has consequences. Of the plugin and the controller only one may write the Secret,
// so the other's failures are normal for as long as the token stays fresh.
func (k *keeper) isWorthLogging(err error, mounted Credential, isFirstCheck bool) bool {
	switch {
	case errors.Is(err, ErrInvitationUseless):
		return true
	case mounted.Kind == Renewable:
		return ClaimsOf(mounted.Token).Remaining() < Overdue
	case k.isPending(mounted):
		return !isFirstCheck && !kube.LostRace(err)
	}
	return ClaimsOf(k.token).Remaining() < Overdue
}

// readFile returns a zero Credential while the file is being replaced, and if there is none.
func (k *keeper) readFile() Credential {
	file, err := clientcmd.LoadFromFile(k.target.Kubeconfig)
	if err != nil {
		return Credential{}
	}
	return fromFile(file, k.target.Context)
}

func (k *keeper) check(ctx context.Context, mounted Credential) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	switch {
	case mounted.Kind == Invitation:
		return k.checkInvited(ctx, mounted)
	case mounted.Kind == Federated:
		return k.checkFederated(ctx, mounted)
	case mounted.Secret.Name == "":
		return nil
	}
	secret, err := k.Cluster.CoreV1().Secrets(mounted.Secret.Namespace).Get(ctx, mounted.Secret.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("%s; it takes get and update on the Secret %s", kube.Cause(err).Error(), mounted.Secret)
	}
	stored, err := FromSecret(secret, k.target.Context)
	if err != nil || stored.Secret != mounted.Secret || stored.Kind != Renewable {
		return err
	}
	_, err = k.refresh(ctx, stored, secret)
	return err
}

// refresh stores a new token if one is due, and a new CA if the hub has one. If secret is nil, it has been deleted and is made again.
func (k *keeper) refresh(ctx context.Context, stored Credential, secret *corev1.Secret) (Credential, error) {
	next := stored
	next.CA = stored.followCA(ctx)
	if k.isDue(stored.Token) || secret == nil {
		if err := next.Use(func(hub *kube.Client) error { return next.renew(ctx, hub) }); err != nil {
			return stored, err
		}
	}
	if next.Token == stored.Token && bytes.Equal(next.CA, stored.CA) {
		return stored, nil
	}
	if err := next.Store(ctx, k.Cluster, secret); err != nil {
		return stored, err
	}
	k.logChange(stored, next)
	return next, nil
}

func (k *keeper) logChange(before, after Credential) {
	if !bytes.Equal(before.CA, after.CA) {
		k.Log.Infof("The hub has published another CA, which is now in the Secret %s", after.Secret)
	}
	claims := ClaimsOf(after.Token)
	shortfall := claims.Shortfall(after.Life.Duration)
	if shortfall != "" && (before.Kind == Invitation || claims.Shortfall(ClaimsOf(before.Token).Life()) != "") {
		k.Log.Warningf("This cluster's token was cut short: %s", shortfall)
	}
}

// isDue reports whether a token should be renewed. It also counts how long this process has known the token, so that renewal is not late
// when this machine's clock is behind the hub's.
func (k *keeper) isDue(token string) bool {
	if token != k.token {
		k.token = token
		k.seen = time.Now()
	}
	claims := ClaimsOf(token)
	age := max(time.Since(claims.Issued), time.Since(k.seen))
	return !claims.Ends.IsZero() && age >= claims.Life()/renewalsPerLife
}
