const data = JSON.parse(document.getElementById("data").textContent);
filled(document.querySelector("main"), {}, data.curves ? curvesPage(data) : runsPage(data));
