//! The time-dependent parts of a HostPolicy: its hours, calendars and prices.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    DurationField, Price,
    field::{not_zero, text},
    terms::minutes,
};

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// The time zone of `open`, `closed` and `price`, such as Europe/Paris. It also applies to calendar times that have no zone.
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
    /// When the desktops may be lent. By default, always.
    #[schemars(length(max = 256))]
    pub open: Option<Vec<Hours>>,
    /// When the desktops may not be lent. This overrides anything that opens them. The closings of all the policies that select a
    /// desktop apply together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub closed: Vec<Hours>,
    /// iCalendar files whose events close or open the desktops. If a calendar cannot be read, its last good copy is used. If
    /// there is no copy, the desktops are closed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub calendars: Vec<Calendar>,
    /// How long before a closing a desktop is handed back.
    #[serde(default = "minutes::<15>")]
    pub hand_back: DurationField,
    /// What the desktops cost. By default they are free.
    pub price: Option<Price>,
}

impl Default for Schedule {
    fn default() -> Self {
        let (time_zone, open, closed, calendars, price) = Default::default();
        Self { time_zone, open, closed, calendars, hand_back: minutes::<15>(), price }
    }
}

/// A weekly time window. It belongs to the day on which it starts.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hours {
    /// Days such as Mon-Fri or Sat,Sun. By default, every day.
    #[schemars(schema_with = "days")]
    pub days: Option<String>,
    /// The start time, such as "19:00". By default, midnight.
    #[schemars(schema_with = "start_of_window")]
    pub from: Option<String>,
    /// The end time, which is on the next day unless it is later than `from`. By default, midnight.
    #[schemars(schema_with = "end_of_window")]
    pub to: Option<String>,
    /// The first date on which the window applies, such as "2027-01-11".
    #[schemars(extend("format" = "date"))]
    pub start: Option<String>,
    /// The last date on which the window applies.
    #[schemars(extend("format" = "date"))]
    pub end: Option<String>,
}

fn days(_: &mut SchemaGenerator) -> Schema {
    let day = "((mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?)";
    text(&format!("(?i)^{day}( *[-,] *{day})*$"), "days such as Mon, Mon-Fri or Sat,Sun")
}

fn start_of_window(_: &mut SchemaGenerator) -> Schema {
    text("^([01]?[0-9]|2[0-3]):[0-5][0-9]$", "a time from 00:00 to 23:59")
}

fn end_of_window(_: &mut SchemaGenerator) -> Schema {
    text("^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$", "a time from 00:00 to 24:00")
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.configMap), has(self.url), has(self.urlFrom)].exists_one(given, given)",
    "message": "needs exactly one of configMap, url and urlFrom",
}]))]
pub struct Calendar {
    #[serde(flatten)]
    pub source: CalendarSource,
    /// How often a URL is read again. A ConfigMap is read whenever it changes.
    #[serde(default = "minutes::<5>")]
    #[schemars(transform = not_zero)]
    pub refresh_every: DurationField,
    /// Close closes the desktops during events, as for a timetable. Open adds the events to the `open` hours, as for holidays.
    #[serde(default)]
    pub effect: CalendarEffect,
    /// Maps a LOCATION to a room, where their names differ. If this field is set, or any LOCATION is a room's name, an event with
    /// a LOCATION applies only to that room. Otherwise every event applies to every desktop.
    pub locations: Option<BTreeMap<String, String>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CalendarSource {
    /// A ConfigMap in Gleaner's namespace that holds the calendar.
    pub config_map: Option<KeyReference>,
    /// The calendar's http, https or webcal URL. Anyone who can list policies can see it.
    #[schemars(length(max = 4096), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('(?i)^(https?|webcal)://')",
        "message": "must begin with https://, http:// or webcal://",
    }]))]
    pub url: Option<String>,
    /// Reads the URL from a Secret, to keep the URL private.
    pub url_from: Option<UrlSource>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UrlSource {
    /// A Secret in Gleaner's namespace.
    pub secret_key_ref: KeyReference,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct KeyReference {
    /// The object's name.
    #[schemars(length(min = 1, max = 253), pattern("^[a-z0-9][-.a-z0-9]*$"))]
    pub name: String,
    /// The key in the object's data.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CalendarEffect {
    #[default]
    Close,
    Open,
}
