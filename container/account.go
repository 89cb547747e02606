package container

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/warmpool/warmpool/internal/sandbox"
	"github.com/warmpool/warmpool/internal/sandbox/accounts"
	"github.com/warmpool/warmpool/internal/sandbox/driver"
	"github.com/warmpool/warmpool/internal/sandbox/wire"
)

// account is who runs a container's commands.
type account struct {
	accounts.Account
	// spelled is Spec.User, or the image's USER if that is used. It is empty for the caller's ids.
	spelled string
	// added means that the image has no entry for it, so that it gets one.
	added bool
}

// usesImageUser reports whether the image's USER can be the default.
func (s Spec) usesImageUser(image driver.Image) bool {
	name, _, _ := strings.Cut(image.User, ":")
	return s.User == "" && len(s.Mounts) == 0 && name != "" && name != "0" && name != "root"
}

// namesAccount reports whether User is one to find in the image. Like the caller's
// own ids, which it usually is, a UID:GID is not.
func (s Spec) namesAccount() bool {
	uid, _, numeric := numericUser(s.User)
	return s.User != "" && (!numeric || uid == 0 || !strings.Contains(s.User, ":"))
}

// chooseAccount reads files only for usesImageUser and namesAccount.
func (s Spec) chooseAccount(ctx context.Context, image driver.Image, files driver.ImageFiles) (a account, err error) {
	if s.usesImageUser(image) {
		if a, err = findAccount(ctx, image.User, image, files); err != nil {
			return a, fmt.Errorf("the image's USER %q: %w; choose another with --user", image.User, err)
		}
	}
	switch {
	case a.UID != 0:
	case !s.namesAccount():
		a = account{spelled: s.User}
		a.UID, a.GID, _ = numericUser(s.User)
	default:
		if a, err = findAccount(ctx, s.User, image, files); err != nil {
			return a, fmt.Errorf("user %q: %w", s.User, err)
		}
		if _, notNumber := strconv.Atoi(s.User); notNumber == nil && a.Name == "" {
			a.GID = a.UID
		}
	}
	if a.UID == wire.ConnectUID {
		return a, sandbox.ErrConnectUID
	}
	if a.added = a.Name == ""; a.added {
		a.Name = userName(strconv.Itoa(a.UID))
	}
	if a.UID == 0 {
		a.Home = cmp.Or(a.Home, "/root")
	}
	if a.Home = path.Clean(cmp.Or(s.Home, a.Home)); checkHome(a.Home) != nil {
		a.Home = DefaultHome
	}
	return a, nil
}

func findAccount(ctx context.Context, user string, image driver.Image, files driver.ImageFiles) (a account, err error) {
	passwd, passwdErr := files.Accounts(ctx, accounts.PasswdFile)
	group, groupErr := files.Accounts(ctx, accounts.GroupFile)
	if err := cmp.Or(passwdErr, groupErr); err != nil {
		return a, err
	}
	find := func(user string) (accounts.Account, error) {
		if name, _, _ := strings.Cut(user, ":"); name == "root" || name == "" { // which needs no entry
			user = "0" + user[len(name):]
		}
		return accounts.Find(user, passwd, group)
	}
	a.spelled = user
	a.Account, err = find(user)
	if own, ownErr := find(image.User); ownErr == nil && own.UID == a.UID { // the image's ENV is written for that user
		a.Home = cmp.Or(lookupEnv(image.Env, "HOME"), a.Home)
	}
	return a, err
}

func checkHome(dir string) error {
	if strings.Contains(dir, ":") {
		return fmt.Errorf("home %q: want no colon, which /etc/passwd and PATH cannot hold", dir)
	}
	return checkTarget("home", dir)
}

func lookupEnv(env []string, name string) string {
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}
