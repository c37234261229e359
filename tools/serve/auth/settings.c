// SPDX-License-Identifier: MIT
/* The authenticator's sections of the settings file. */
#include "../../common/group.h"
#include "../../common/ini_file.h"
#include "../../common/parse.h"
#include "../../common/usage.h"
#include "auth.h"
#include "passwords.h"

#define LOGIN_TIMEOUT_MAX_MS (600 * 1000)

static void set_path(char **path, const char *key, const char *value)
{
	if (*path)
		usage_error("%s= is given twice", key);
	if (*value != '/')
		usage_error("%s= takes an absolute path, not '%s'", key, value);
	*path = must(strdup(value));
}

static uid_t parse_client_user(const char *option, const char *text)
{
	uid_t uid = parse_user(option, text);

	if (!uid)
		usage_error("%s: a client of another address cannot be root; name another user",
			    option);
	return uid;
}

uid_t identities_find(const struct identities *identities, const char *name)
{
	for (size_t i = 0; i < identities->count; i++)
		if (!strcmp(identities->all[i].name, name))
			return identities->all[i].uid;
	return 0;
}

static void identities_add(struct identities *identities, const char *name, const char *user)
{
	uid_t uid = parse_client_user(name, user);

	if (identities_find(identities, name))
		usage_error("%s= is given twice", name);
	*APPEND(identities->all, identities->count) = (struct identity){ must(strdup(name)), uid };
}

static bool identities_map_to(const struct identities *identities, uid_t uid)
{
	for (size_t i = 0; i < identities->count; i++)
		if (identities->all[i].uid == uid)
			return true;
	return false;
}

static void set_tls(struct auth_settings *settings, const char *key, const char *value)
{
	if (is_same_key(key, "certificate")) {
		set_path(&settings->certificate, key, value);
	} else if (is_same_key(key, "key")) {
		set_path(&settings->key, key, value);
	} else if (is_same_key(key, "client-ca")) {
		set_path(&settings->client_ca, key, value);
	} else if (is_same_key(key, "login-timeout")) {
		settings->login_timeout_ms = parse_duration(key, value, LOGIN_TIMEOUT_MAX_MS);
		if (!settings->login_timeout_ms)
			usage_error("%s= cannot be 0", key);
	} else {
		usage_error("[TLS] has Certificate=, Key=, ClientCA= and LoginTimeout=, not %s=",
			    key);
	}
}

bool auth_settings_set(struct auth_settings *settings, const char *section, const char *key,
		       const char *value)
{
	if (!strcmp(section, "tls")) {
		set_tls(settings, key, value);
	} else if (!strcmp(section, "sasl")) {
		if (!is_same_key(key, "passwords"))
			usage_error("[SASL] has Passwords=, not %s=", key);
		set_path(&settings->passwords, key, value);
	} else if (!strcmp(section, "sasl-users")) {
		if (!is_sasl_name(key))
			usage_error(
				"a SASL user's name is 1 to %d ASCII characters with no %s, not '%s'",
				SASL_NAME_MAX, "space", key);
		identities_add(&settings->sasl_users, key, value);
	} else if (!strcmp(section, "certificate-users")) {
		identities_add(&settings->certificate_users, key, value);
	} else {
		return false;
	}
	return true;
}

void auth_settings_set_anonymous(struct auth_settings *settings, const char *option,
				 const char *user)
{
	settings->anonymous = parse_client_user(option, user);
}

void auth_settings_check(const struct auth_settings *settings)
{
	if (!settings->certificate != !settings->key)
		usage_error("[TLS] needs both Certificate= and Key=");
	if ((settings->passwords || settings->client_ca) && !settings->certificate)
		usage_error("%s needs TLS: give Certificate= and Key= under [TLS]",
			    settings->passwords ? "Passwords=" : "ClientCA=");
	if (settings->sasl_users.count && !settings->passwords)
		usage_error(
			"[SASL-Users] needs a file for their passwords: give Passwords= under [SASL]");
	if (settings->certificate_users.count && !settings->client_ca)
		usage_error("[Certificate-Users] needs their issuer: give ClientCA= under [TLS]");
	if (settings->certificate && !settings->passwords && !settings->client_ca &&
	    !settings->anonymous)
		usage_error("no client of TLS could log in: give Passwords= under [SASL], %s",
			    "ClientCA= under [TLS], or --anonymous");
}

bool auth_is_configured(const struct auth_settings *settings)
{
	return settings->certificate || settings->anonymous;
}

bool auth_maps_to(const struct auth_settings *settings, uid_t uid)
{
	return uid &&
	       (uid == settings->anonymous || identities_map_to(&settings->sasl_users, uid) ||
		identities_map_to(&settings->certificate_users, uid));
}
